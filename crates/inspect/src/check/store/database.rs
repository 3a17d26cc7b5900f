//! One SQLite file of verdicts. Whatever goes wrong with it costs verdicts and never a run: damage is
//! a miss, and a failed write is a warning.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Key, RecordId, VerdictRow};

const VERSION: u32 = 1;
const WAIT_FOR_LOCK: Duration = Duration::from_secs(60);

/// One SQLite file of verdicts.
pub struct Database {
    path: PathBuf,
    max_bytes: u64,
    /// Opened when first needed. Only a write creates the file.
    connection: Mutex<Option<Connection>>,
    /// The file holds more than verdicts, so it is never opened or deleted here.
    is_shared: bool,
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(json.len() as u64))?;
    encoder.write_all(&json)?;
    Ok(encoder.finish()?)
}

fn unpack<T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    serde_json::from_slice(&zstd::decode_all(body).ok()?).ok()
}

fn today() -> i64 {
    jiff::Timestamp::now().as_second() / (24 * 3600)
}

impl Database {
    /// Version 1. It is a step of the migrations of a sweep's history too, and so is never edited.
    pub const SCHEMA: &str = include_str!("verdicts.sql");

    /// Past `max_bytes`, the checks that were used longest ago lose their verdicts.
    pub fn new(path: PathBuf, max_bytes: u64) -> Self {
        Self {
            path,
            max_bytes,
            connection: Mutex::default(),
            is_shared: false,
        }
    }

    /// In another database, which has the tables of [`Self::SCHEMA`].
    pub fn within(path: PathBuf, connection: Connection, max_bytes: u64) -> Self {
        Self {
            connection: Some(connection).into(),
            is_shared: true,
            ..Self::new(path, max_bytes)
        }
    }

    /// One that lasts as long as this process.
    pub fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(Self::SCHEMA)?;
        Ok(Self::within("memory".into(), connection, u64::MAX))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open(&self) -> Result<Connection> {
        self.path.parent().map(fs::create_dir_all).transpose()?;
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(WAIT_FOR_LOCK)?;
        // The journal alone makes a kill harmless, and works on a network file system. A power cut
        // may damage the file, which then starts anew.
        connection.pragma_update(None, "synchronous", "off")?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= VERSION, "a newer doublecheck wrote it");
        if version == 0 {
            let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            setup.execute_batch(Self::SCHEMA)?;
            setup.pragma_update(None, "user_version", VERSION)?;
            setup.commit()?;
        }
        Ok(connection)
    }

    pub fn transact<T, E: Into<anyhow::Error>>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T> {
        let mut slot = (self.connection.lock()).unwrap_or_else(PoisonError::into_inner);
        let result = (|| {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => slot.insert(self.open()?),
            };
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction).map_err(Into::into)?;
            transaction.commit()?;
            anyhow::Ok(value)
        })();
        if let Some(error) = result.as_ref().err().filter(|_| !self.is_shared) {
            *slot = None;
            let code = error
                .downcast_ref()
                .and_then(rusqlite::Error::sqlite_error_code);
            if let Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) = code {
                doublecheck_core::workspace::files::delete(&self.path)?;
            }
        }
        result
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let exists = self.is_shared || self.path.is_file();
        exists.then(|| self.transact(TransactionBehavior::Deferred, work).ok())?
    }

    /// `work` is given the inspector's id.
    fn write(
        &self,
        inspector: &Key,
        work: impl FnOnce(&Connection, i64) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.transact(TransactionBehavior::Immediate, |db| {
            let upsert = "INSERT INTO inspectors (key, used) VALUES (?1, ?2)
                          ON CONFLICT DO UPDATE SET used = ?2 RETURNING id";
            let mut upsert = db.prepare(upsert)?;
            let id = upsert.query_one(params![inspector, today()], |row| row.get(0))?;
            work(db, id)?;
            self.prune(db, id)
        })
    }

    fn prune(&self, db: &Connection, spared: i64) -> rusqlite::Result<()> {
        let size = "SELECT (page_count - freelist_count) * page_size
                    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let oldest = "SELECT id FROM inspectors WHERE id <> ? ORDER BY used, id LIMIT 1";
        while db.query_one(size, [], |row| row.get::<_, i64>(0))? as u64 > self.max_bytes {
            let Some::<i64>(id) = db
                .query_one(oldest, [spared], |row| row.get(0))
                .optional()?
            else {
                break;
            };
            for table in ["records", "verdicts", "last_results"] {
                db.execute(&format!("DELETE FROM {table} WHERE inspector = ?"), [id])?;
            }
            db.execute("DELETE FROM inspectors WHERE id = ?", [id])?;
        }
        Ok(())
    }

    /// Each row comes with the place of its key among `keys`.
    pub(super) fn rows(&self, inspector: &Key, keys: &[Key]) -> Vec<(usize, RecordId, VerdictRow)> {
        let rows = self.read(|db| {
            let id = "SELECT id FROM inspectors WHERE key = ?";
            let Some::<i64>(id) = db.query_one(id, [inspector], |row| row.get(0)).optional()?
            else {
                return Ok(Vec::new());
            };
            let select =
                "SELECT record, part, parts FROM verdicts WHERE inspector = ? AND file = ?";
            let (mut select, mut found) = (db.prepare(select)?, Vec::new());
            // In the table's own order, so that each of its pages is read once.
            let mut keys: Vec<_> = keys.iter().zip(0..).collect();
            keys.sort_unstable();
            for (key, index) in keys {
                let mut rows = select.query(params![id, key])?;
                while let Some(row) = rows.next()? {
                    let (key, part, parts) = (*key, row.get(1)?, row.get(2)?);
                    found.push((index, row.get(0)?, VerdictRow { key, part, parts }));
                }
            }
            Ok(found)
        });
        rows.unwrap_or_default()
    }

    pub(super) fn record<T: DeserializeOwned>(&self, id: RecordId) -> Option<T> {
        let body: Vec<u8> = self.read(|db| {
            let mut select = db.prepare("SELECT body FROM records WHERE id = ?")?;
            select.query_one([id], |row| row.get(0)).optional()
        })??;
        unpack(&body)
    }

    pub(super) fn put(
        &self,
        inspector: &Key,
        id: RecordId,
        body: &[u8],
        rows: &[VerdictRow],
    ) -> Result<()> {
        self.write(inspector, |db, inspector| {
            let record = params![id, inspector, body];
            db.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", record)?;
            let mut verdict =
                db.prepare("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?)")?;
            for VerdictRow { key, part, parts } in rows {
                verdict.execute(params![inspector, key, id, part, parts])?;
            }
            Ok(())
        })
    }

    /// Also says whether its inspector was last used before today.
    pub(super) fn last_result<T: DeserializeOwned>(&self, key: &Key) -> Option<(T, bool)> {
        let (body, used): (Vec<u8>, i64) = self.read(|db| {
            let select = "SELECT body, used FROM last_results
                          JOIN inspectors ON id = inspector WHERE last_results.key = ?";
            let mut select = db.prepare(select)?;
            select.query_one([key], |row| row.try_into()).optional()
        })??;
        Some((unpack(&body)?, used < today()))
    }

    pub(super) fn put_last_result(&self, inspector: &Key, key: &Key, body: &[u8]) -> Result<()> {
        self.write(inspector, |db, inspector| {
            let upsert = "INSERT OR REPLACE INTO last_results VALUES (?, ?, ?)";
            db.execute(upsert, params![key, inspector, body]).map(drop)
        })
    }

    pub(super) fn touch(&self, inspector: &Key) -> Result<()> {
        self.write(inspector, |_, _| Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn put(database: &Database, number: u8, body: &[u8]) {
        let rows = [VerdictRow::whole(Key::default())];
        database
            .put(&[number; 20], number.into(), body, &rows)
            .unwrap();
    }

    #[test]
    fn pruning_keeps_the_checks_that_were_used_last() {
        let directory = tempfile::tempdir().unwrap();
        let database = Database::new(directory.path().join("v.db"), 300_000);
        (1..=3).for_each(|number| put(&database, number, &[0; 100_000]));
        let rows = |number| database.rows(&[number; 20], &[Key::default()]).len();
        assert_eq!([1, 2, 3].map(rows), [0, 1, 1]);
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 64, ..crate::seeded() })]

        #[test]
        fn damage_never_changes_a_record(at: prop::sample::Index, flip in 1..=255u8) {
            let text: String = (0..4000).map(|number| format!("{} ", number * 7919 % 10_007)).collect();
            let directory = tempfile::tempdir().unwrap();
            let open = || Database::new(directory.path().join("v.db"), u64::MAX);
            put(&open(), 1, &pack(&text).unwrap());
            prop_assert_eq!(open().record(1), Some(text.clone()));
            let mut bytes = fs::read(open().path()).unwrap();
            let at = at.index(bytes.len());
            bytes[at] ^= flip;
            fs::write(open().path(), bytes).unwrap();
            prop_assert!(open().record::<String>(1).is_none_or(|read| read == text));
        }
    }
}
