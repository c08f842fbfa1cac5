//! The topics of a fetch session (KIP-227). Its requests list only what has changed.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::kafka::Text;
use crate::kafka::names::Names;
use crate::kafka::protocol::{Body, Topic, TopicItem};
use crate::stream::{Budget, Lease};

const BYTES_PER_TOPIC: usize = 256;
const BYTES_PER_PARTITION: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Name(Text),
    Id([u8; 16]),
}

pub struct FetchSession {
    topics: HashMap<Key, BTreeSet<i32>>,
    /// False if a request of the session was missed or cut short, or did not fit.
    pub complete: bool,
    lease: Lease,
}

impl FetchSession {
    pub fn new(budget: &Budget) -> Self {
        Self {
            topics: HashMap::new(),
            complete: false,
            lease: budget.lease(),
        }
    }

    /// Starts over, for a request that lists everything.
    pub fn restart(&mut self) {
        self.topics.clear();
        self.lease.resize(0);
        self.complete = true;
    }

    pub fn update(&mut self, body: Body<'_>, names: &mut Names) {
        let mut current = None;
        let mut fits = true;
        let whole = body.request_topics(|item| match item {
            TopicItem::Topic(topic) | TopicItem::ForgottenTopic(topic) => {
                current = Some(match topic {
                    Topic::Name(name) => Key::Name(names.text(name)),
                    Topic::Id(id) => Key::Id(id),
                });
            }
            TopicItem::Partition(partition) => {
                fits &= current.as_ref().is_some_and(|key| self.add(key, partition));
            }
            TopicItem::ForgottenPartition(partition) => {
                current.iter().for_each(|key| self.forget(key, partition));
            }
        });
        self.complete &= whole && fits;
    }

    pub fn topics<'a>(&'a self, names: &'a mut Names) -> impl Iterator<Item = Text> {
        self.topics.keys().map(|key| match key {
            Key::Name(name) => name.clone(),
            Key::Id(id) => names.topic(Topic::Id(*id)),
        })
    }

    fn add(&mut self, key: &Key, partition: i32) -> bool {
        if let Some(partitions) = self.topics.get_mut(key) {
            return partitions.contains(&partition)
                || self.lease.grow(BYTES_PER_PARTITION) && partitions.insert(partition);
        }
        let fits = self.lease.grow(BYTES_PER_TOPIC + BYTES_PER_PARTITION);
        if fits {
            self.topics.insert(key.clone(), [partition].into());
        }
        fits
    }

    fn forget(&mut self, key: &Key, partition: i32) {
        let Some(partitions) = self.topics.get_mut(key) else {
            return;
        };
        let mut freed = usize::from(partitions.remove(&partition)) * BYTES_PER_PARTITION;
        if partitions.is_empty() {
            self.topics.remove(key);
            freed += BYTES_PER_TOPIC;
        }
        self.lease.resize(self.lease.bytes() - freed);
    }
}
