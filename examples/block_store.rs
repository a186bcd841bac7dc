//! A store of numbered blocks under tokio, whose clients come and go. It needs no launcher.
//!
//! ```sh
//! export STORE_SECRET=$(head -c 24 /dev/urandom | base64)
//! block_store serve 127.0.0.1:7000 &
//! block_store write 127.0.0.1:7000 5 <some_file
//! block_store read 127.0.0.1:7000 5
//! ```

#![forbid(unsafe_code)]

use ferry::{
    Config, Engine, EngineOptions, Listener, Message, OwnedEngine, Port, Rank, SharedContext, Tag,
};
use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The result of a call to the store.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The header of a request is the block's number, and then one of these.
const WRITE: u8 = 0;
const READ: u8 = 1;
const REQUEST: Tag = 0;
/// The header is empty, or else says why the request is refused.
const REPLY: Tag = 1;

const LARGEST_BLOCK: usize = 1 << 30;
/// A client whose request takes longer is removed, which frees what the server holds for it.
const PATIENCE: Duration = Duration::from_secs(60);

/// The side that keeps the blocks.
pub struct Server {
    /// Where clients connect.
    pub listener: Listener,
    store: Arc<Store>,
    /// It tells of clients that have gone.
    pub engine: OwnedEngine,
}

struct Store {
    engine: Engine,
    context: SharedContext,
    blocks: Mutex<HashMap<Vec<u8>, Block>>,
}

/// A reply keeps its block, even if that is overwritten meanwhile.
#[derive(Clone)]
struct Block(Arc<Vec<u8>>);

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Server {
    /// Listens, and accepts every client that knows the secret.
    pub fn open(config: Config, address: &str, secret: &str) -> Result<Self> {
        let engine = Engine::open(EngineOptions::new(config))?;
        let store = Store {
            context: engine.shared_context(0)?,
            engine: engine.clone(),
            blocks: Mutex::default(),
        };
        Ok(Self {
            listener: engine.listen(address, secret, |_, _| true)?,
            store: Arc::new(store),
            engine,
        })
    }

    /// Serves each request in a task of its own, so that a slow client holds up no other.
    pub async fn run(&self) -> Result<()> {
        let serve = async {
            loop {
                let request = self.store.context.recv_async(None, REQUEST).await?;
                tokio::spawn(self.store.clone().serve(request));
            }
        };
        tokio::select! {
            Err(error) = self.store.context.drive() => Err(error.into()),
            outcome = serve => outcome,
        }
    }
}

impl Store {
    async fn serve(self: Arc<Self>, request: Message) {
        let client = request.source().rank();
        let outcome = match tokio::time::timeout(PATIENCE, self.answer(request)).await {
            Ok(outcome) => outcome,
            Err(_) => self.engine.remove_peer(client),
        };
        match outcome {
            // A client may leave at any time.
            Ok(()) | Err(ferry::Error::PeerLost { .. }) => {}
            Err(error) => eprintln!("a request of client {client} has failed: {error}"),
        }
    }

    async fn answer(&self, request: Message) -> ferry::Result<()> {
        let (mut block, mut refusal) = (Block(Arc::default()), "");
        match (request.header().split_last(), request.left_payload()) {
            (Some((&WRITE, _)), Some(payload)) if payload.len() > LARGEST_BLOCK => {
                refusal = "the block is too large"
            }
            (Some((&WRITE, number)), payload) => {
                let mut bytes = request.payload().to_vec();
                if let Some(payload) = payload {
                    let get = self.context.lock()?.get_async(payload, 0, vec![0; payload.len()]);
                    bytes = get.await?;
                }
                // Only a block that has arrived whole replaces the old one.
                self.blocks.lock().expect("no panic").insert(number.into(), Block(bytes.into()));
            }
            (Some((&READ, number)), _) => match self.blocks.lock().expect("no panic").get(number) {
                Some(found) => block = found.clone(),
                None => refusal = "there is no such block",
            },
            _ => refusal = "there is no such request",
        }
        let client = request.source();
        drop(request);
        let reply = self
            .context
            .lock()?
            .message(client, REPLY)
            .header(refusal.as_bytes())
            .send_async(block);
        reply.await
    }
}

/// The side that reads and writes blocks, one at a time.
pub struct Client {
    context: SharedContext,
    server: Rank,
    /// Its statistics say which lanes are used.
    pub engine: OwnedEngine,
}

impl Client {
    /// Waits until the server has accepted it.
    pub fn connect(config: Config, address: &str, secret: &str) -> Result<Self> {
        let engine = Engine::open(EngineOptions::new(config))?;
        Ok(Self {
            context: engine.shared_context(0)?,
            server: engine.connect(address, secret)?,
            engine,
        })
    }

    /// Ends when the server has the block.
    pub async fn write(&mut self, number: u64, bytes: Vec<u8>) -> Result<()> {
        self.ask(number, WRITE, bytes).await.map(drop)
    }

    /// The block is the message's payload.
    pub async fn read(&mut self, number: u64) -> Result<Message> {
        self.ask(number, READ, Vec::new()).await
    }

    async fn ask(&mut self, number: u64, verb: u8, bytes: Vec<u8>) -> Result<Message> {
        let (header, to) =
            ([&number.to_le_bytes()[..], &[verb]].concat(), Port::new(self.server, 0));
        let sent = self
            .context
            .lock()?
            .message(to, REQUEST)
            .header(&header)
            .leave_payload()
            .send_async(bytes);
        let exchange =
            async { tokio::try_join!(sent, self.context.recv_async(Some(self.server), REPLY)) };
        let ((), reply) = tokio::select! {
            Err(error) = self.context.drive() => return Err(error.into()),
            outcome = exchange => outcome?,
        };
        match reply.header() {
            [] => Ok(reply),
            refusal => Err(String::from_utf8_lossy(refusal).into()),
        }
    }
}

/// Runs the server, or one request.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    let (mut config, words) = (Config::default(), Vec::from_iter(std::env::args().skip(1)));
    config.apply_env()?;
    let secret = std::env::var("STORE_SECRET").map_err(|_| "set STORE_SECRET")?;
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["serve", address] => Server::open(config, address, &secret)?.run().await,
        ["write", address, number] => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            Client::connect(config, address, &secret)?.write(number.parse()?, bytes).await
        }
        ["read", address, number] => {
            let mut client = Client::connect(config, address, &secret)?;
            Ok(std::io::stdout().write_all(client.read(number.parse()?).await?.payload())?)
        }
        _ => Err(
            "usage: block_store serve HOST:PORT | write HOST:PORT NUMBER | read HOST:PORT NUMBER"
                .into(),
        ),
    }
}
