//! Lists that are read a page at a time. Every page shows the objects as they were when the first was asked for.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::{ApiError, ApiResult};

/// A real server compacts its history this often, and a list that began before that cannot be continued.
pub const TOKEN_LIFE: Duration = Duration::from_secs(5 * 60);

/// One page, not yet decoded.
pub struct StoredPage {
    pub objects: Vec<Rc<Value>>,
    pub version: u64,
    /// The continue token, unless this is the last page.
    pub next: Option<String>,
}

struct OpenList {
    objects: Vec<Rc<Value>>,
    version: u64,
    opened: Instant,
}

/// The lists that did not fit one page. A token is a list's number and an offset, so a page can be asked for twice.
#[derive(Default)]
pub struct OpenLists {
    lists: BTreeMap<u64, OpenList>,
    last_number: u64,
}

impl OpenLists {
    pub fn first_page(&mut self, objects: Vec<Rc<Value>>, version: u64, limit: usize) -> StoredPage {
        self.forget_expired();
        self.last_number += 1;
        let list = OpenList { objects, version, opened: Instant::now() };
        let page = list.page(self.last_number, 0, limit);
        if page.next.is_some() {
            self.lists.insert(self.last_number, list);
        }
        page
    }

    pub fn next_page(&mut self, token: &str, limit: usize) -> ApiResult<StoredPage> {
        self.forget_expired();
        let (number, offset) = parse_token(token).ok_or_else(|| refusal(400, "the continue token is not valid"))?;
        let list = self.lists.get(&number).ok_or_else(|| refusal(410, "the continue token is too old"))?;
        Ok(list.page(number, offset, limit))
    }

    fn forget_expired(&mut self) {
        while let Some(oldest) = self.lists.first_entry().filter(|list| list.get().opened.elapsed() >= TOKEN_LIFE) {
            oldest.remove();
        }
    }
}

impl OpenList {
    fn page(&self, number: u64, offset: usize, limit: usize) -> StoredPage {
        let rest = self.objects.get(offset..).unwrap_or_default();
        let next = (rest.len() > limit).then(|| format!("{number}:{}", offset + limit));
        StoredPage { objects: rest.iter().take(limit).cloned().collect(), version: self.version, next }
    }
}

fn parse_token(token: &str) -> Option<(u64, usize)> {
    let (number, offset) = token.split_once(':')?;
    Some((number.parse().ok()?, offset.parse().ok()?))
}

fn refusal(code: u16, message: &str) -> ApiError {
    ApiError::from_status(code, &json!({"message": message}))
}
