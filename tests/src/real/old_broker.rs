//! Kafka 0.9, which knows API keys up to 16 and stays silent on any other.

use super::java::java;
use super::{Action, Client, Job, software};
use crate::{Lan, Namespace, Process, Scratch};

const LOG4J: &str = "log4j.rootLogger=INFO,out
    log4j.appender.out=org.apache.log4j.ConsoleAppender
    log4j.appender.out.layout=org.apache.log4j.SimpleLayout";

pub struct OldBroker {
    pub host: Namespace,
    /// `address:port`.
    pub address: String,
    broker: Process,
    _zookeeper: Process,
    _folder: Scratch,
}

impl OldBroker {
    /// Starts the broker and its ZooKeeper on a new host. Topics are created on first use.
    pub fn start(lan: &Lan, ip: &str) -> Self {
        let host = lan.host(&format!("{ip}/24"));
        let folder = Scratch::new();
        let class_path = software::old_kafka_class_path().expect("the old Kafka installs");
        let log4j = folder.write("log4j.properties", LOG4J);
        let launch = |name, arguments: &[&str]| {
            let mut command = java(&host, &folder, &class_path);
            command.arg(format!("-Dlog4j.configuration=file:{log4j}"));
            // Without this, a hot exception loses its message.
            command.arg("-XX:-OmitStackTraceInFastThrow");
            Process::spawn(name, command.args(arguments))
        };
        let server = "org.apache.zookeeper.server.ZooKeeperServerMain";
        let mut zookeeper = launch("ZooKeeper", &[server, "2181", &folder.path("zookeeper")]);
        zookeeper.wait_for_log("binding to port");
        let properties = format!(
            "broker.id=1
             listeners=PLAINTEXT://{ip}:9092
             log.dirs={}
             log.cleaner.enable=false
             offsets.topic.num.partitions=1
             offsets.topic.replication.factor=1
             zookeeper.connect=127.0.0.1:2181
             zookeeper.session.timeout.ms=60000",
            folder.path("data")
        );
        let properties = folder.write("server.properties", properties);
        let mut broker = launch("Kafka 0.9", &["kafka.Kafka", &properties]);
        broker.wait_for_log("[Kafka Server 1], started");
        Self {
            host,
            address: format!("{ip}:9092"),
            broker,
            _zookeeper: zookeeper,
            _folder: folder,
        }
    }

    /// A job for a client that has been told the broker's release, and so sends no ApiVersions.
    pub fn job(&self, client: Client, action: Action) -> Job {
        let job = Job::new(action, &self.address);
        match client {
            Client::OldPython => job.set("api_version", "[0, 9]"),
            Client::Kcat => job
                .set("api.version.request", "false")
                .set("broker.version.fallback", "0.9.0"),
            other => panic!("{other:?} cannot speak to Kafka 0.9"),
        }
    }

    pub fn log(&self) -> String {
        self.broker.log()
    }
}
