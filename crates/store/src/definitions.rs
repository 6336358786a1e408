//! Definitions: a workflow's text together with all that it brings along. Each is stored once, and never changed.

use sha2::{Digest, Sha256};
use sousa_model::{DefinitionId, Source};

use crate::sql::Json;
use crate::{Result, Store, Transaction};

impl Store {
    pub fn definition(&self, id: DefinitionId) -> Result<Vec<Source>> {
        let sql = "SELECT path, text, links, files FROM definition_files WHERE definition = ? ORDER BY position";
        self.db.all(sql, values![id], |row| {
            Ok(Source { path: row.next()?, text: row.next()?, links: row.json()?, files: row.json()? })
        })
    }
}

impl Transaction<'_> {
    /// Stores a definition, unless the very same one is there already.
    pub fn put_definition(&self, sources: &[Source]) -> Result<DefinitionId> {
        let mut hasher = Sha256::new();
        for Source { path, text, links, files } in sources {
            hasher.update(serde_json::json!([path, links, files, text.len()]).to_string());
            hasher.update(&**text);
        }
        let digest = hex::encode(hasher.finalize());
        if let Some(id) = self.db.one("SELECT id FROM definitions WHERE digest = ?", values![digest])? {
            return Ok(id);
        }
        let id = DefinitionId(self.db.one("SELECT max(id) FROM definitions", &[])?.unwrap_or(0) + 1);
        self.db.execute("INSERT INTO definitions VALUES (?, ?)", values![id, digest])?;
        for (position, source) in sources.iter().enumerate() {
            self.db.execute(
                "INSERT INTO definition_files VALUES (?, ?, ?, ?, ?, ?)",
                values![id, position, source.path, Json(&source.links), Json(&source.files), source.text],
            )?;
        }
        Ok(id)
    }
}
