//! What every sandbox guarantees, seen from inside.
//!
//! Each guarantee is a function of the environment, and `conformance!` runs them all in one. Each
//! refusal stands beside an allowed case, so that a broken set-up cannot pass.

pub mod confirmation;
pub mod layer;
pub mod limits;
pub mod network;
pub mod secrets;
pub mod target;
pub mod toolchains;

use doublecheck_testbed::TestEnv;

/// Makes a module of every guarantee. `$env` holds the sample and selects the backend.
macro_rules! conformance {
    ($module:ident, $env:expr) => {
        crate::sandbox::conformance!($module, $env,
            target::the_live_target_is_readable_and_not_writable,
            target::an_overlay_shows_its_own_files_at_the_real_path_and_no_others,
            target::git_works_in_a_subdirectory,
            target::git_works_in_a_linked_worktree,
            target::git_works_in_a_clone_that_borrows_its_objects,
            target::git_works_in_a_submodule,
            target::a_path_may_hold_spaces_commas_colons_and_any_letters,
            layer::writes_come_back_in_a_layer_and_never_reach_the_target,
            layer::a_layer_keeps_secrets_and_names_what_no_patch_may_hold,
            layer::what_tests_leave_in_a_layer_is_no_change,
            layer::a_layer_starts_from_its_seed,
            layer::a_layer_works_in_a_subdirectory_of_a_linked_worktree,
            layer::the_layer_is_bounded,
            secrets::another_checks_scratch_is_absent,
            secrets::scratch_starts_empty,
            secrets::the_hosts_home_and_environment_are_absent,
            secrets::the_agent_has_no_privileges,
            secrets::the_hosts_terminal_and_open_files_are_absent,
            secrets::secrets_and_earlier_reports_are_hidden,
            secrets::a_token_in_git_config_is_hidden,
            confirmation::a_login_that_a_guest_could_read_stops_the_run,
            toolchains::a_mounted_toolchain_runs_read_only_or_is_refused,
            network::a_host_port_is_reached_only_when_allowed,
            network::a_public_network_still_excludes_the_host,
            network::a_host_socket_is_not_reached,
            network::only_model_calls_are_forwarded,
            network::the_vendor_is_not_made_to_fetch,
            limits::scratch_is_bounded,
            limits::a_memory_hog_a_fork_storm_and_a_full_scratch_each_end_alone,
            limits::a_timeout_ends_the_whole_process_tree,
            limits::a_finished_check_leaves_nothing,
            limits::ctrl_c_leaves_nothing_but_the_partial_report,
            limits::killing_the_host_leaves_nothing,
        );
    };
    ($module:ident, $env:expr, $($part:ident::$test:ident,)+) => {
        mod $module {
            use super::*;
            $(#[test] fn $test() { crate::sandbox::$part::$test(&$env) })+
        }
    };
}
pub(crate) use conformance;

conformance!(bwrap, TestEnv::sample());
conformance!(bwrap_unprivileged, TestEnv::sample().unprivileged());
