//! The vm sandbox in a test's environment.

use std::fs;
use std::path::PathBuf;

use crate::env::TestEnv;
use crate::run::file_names;

fn prepared() -> PathBuf {
    std::env::var_os("TEST_VM_IMAGE")
        .expect("TEST_VM_IMAGE is not set; run `scripts/test --tier vm`")
        .into()
}

impl TestEnv {
    /// Selects the vm sandbox in the user's config, with a private copy of the prepared kernel.
    pub fn in_vm(self) -> Self {
        let (from, to) = (prepared(), self.vm_image());
        fs::create_dir_all(&to).unwrap();
        for name in file_names(&from) {
            fs::copy(from.join(&name), to.join(&name)).unwrap();
        }
        self.write(
            self.home().join(".config/doublecheck/config.toml"),
            "sandbox = 'vm'\n",
        );
        self
    }

    /// The directory of the kernel, the initramfs and the remembered answer about KVM.
    pub fn vm_image(&self) -> PathBuf {
        let version = prepared().file_name().expect("a name").to_owned();
        self.home().join(".cache/doublecheck/vm").join(version)
    }
}
