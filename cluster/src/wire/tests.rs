//! A listener and its collectors, over loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};
use std::{fs, thread};

use whyslow_metrics::{Batch, HostId, Limit, Measurement, Request};

use super::link::{Link, decode, encode};
use super::message::{FromCollector, FromFrontEnd};
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn listen(origin: Instant) -> (Listener, Ticket) {
    Listener::open(Some(Ipv4Addr::LOCALHOST.into()), Terms::default(), origin).unwrap()
}

fn next(listener: &Listener) -> Event {
    let mut events = std::iter::repeat_with(|| listener.events().recv_timeout(PATIENCE).unwrap());
    events.find(|event| !matches!(event, Event::Clock(..))).unwrap()
}

fn join(listener: &Listener, ticket: &Ticket) -> (Connection, HostId) {
    let connection = Connection::open(ticket, "node", PATIENCE).unwrap();
    let Event::Joined { host, .. } = next(listener) else { panic!("it did not join") };
    (connection, host)
}

fn await_orders(connection: &mut Connection) -> Result<Vec<Order>, WireError> {
    loop {
        match connection.receive() {
            Ok(orders) if orders.is_empty() => thread::sleep(Duration::from_millis(1)),
            outcome => return outcome,
        }
    }
}

fn large_batch() -> Batch {
    Batch { limits: vec![Limit { topic: String::new(), sentence: "x".repeat(1 << 20) }], ..Batch::default() }
}

#[test]
fn a_collector_learns_the_time_obeys_and_delivers_its_last_batch() {
    let origin = Instant::now();
    let (listener, ticket) = listen(origin);
    let request = Request { interval: Duration::from_millis(70), ..Request::default() };
    listener.request(request.clone());
    let (mut connection, host) = join(&listener, &ticket);
    let out = connection.origin().max(origin) - connection.origin().min(origin);
    assert!(out.as_secs_f64() <= connection.clock().error_s + 1e-6, "{out:?}, {:?}", connection.clock());
    assert_eq!(await_orders(&mut connection).unwrap(), [Order::Request(request)]);

    listener.finish();
    assert_eq!(await_orders(&mut connection).unwrap(), [Order::Finish]);
    (0..8).for_each(|_| connection.send(&large_batch()).unwrap());
    connection.close(PATIENCE).unwrap();
    assert!((0..8).all(|_| matches!(next(&listener), Event::Batch(from, _) if from == host)));
    assert!(matches!(next(&listener), Event::Left { is_lost: false, .. }));
    assert!(listener.events().recv().is_err() && TcpStream::connect(ticket.addresses[0]).is_err());
}

#[test]
fn a_collector_that_dies_is_lost_unless_its_ranks_had_ended() {
    let (listener, ticket) = listen(Instant::now());
    for had_ended in [false, true] {
        let (mut connection, _) = join(&listener, &ticket);
        had_ended.then(|| connection.announce_closing().unwrap());
        drop(connection);
        assert!(matches!(next(&listener), Event::Left { is_lost, .. } if is_lost != had_ended));
    }
    let (mut connection, _) = join(&listener, &ticket);
    drop(listener);
    assert!(await_orders(&mut connection).is_err());
}

#[test]
fn a_front_end_that_does_not_read_blocks_nothing() {
    let (listener, ticket) = listen(Instant::now());
    let (mut connection, _) = join(&listener, &ticket);
    (0..2000).for_each(|_| connection.send(&Batch::default()).unwrap());
    let batch = large_batch();
    assert!((0..1000).any(|_| connection.send(&batch).is_err()) && connection.is_backed_up());
}

#[test]
fn strangers_are_refused_and_keep_nobody_out() {
    let ((listener, ticket), (_other, mut foreign)) = (listen(Instant::now()), listen(Instant::now()));
    let address = ticket.addresses[0];
    foreign.addresses = vec![address];
    assert!(matches!(Connection::open(&foreign, "other run", PATIENCE), Err(WireError::Tls(_))));
    // The front end's certificate is no secret.
    foreign.credentials.front_end_certificate.clone_from(&ticket.credentials.front_end_certificate);
    assert!(Connection::open(&foreign, "no key", PATIENCE).is_err());

    let is_dropped = |mut socket: &TcpStream| {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        !socket.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    let mut talker = TcpStream::connect(address).unwrap();
    talker.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(is_dropped(&talker));
    let idle: Vec<_> = (0..100).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert_eq!(join(&listener, &ticket).1, HostId(1));
    assert!(idle.iter().all(is_dropped));
}

#[test]
fn a_collector_that_breaks_the_protocol_is_lost() {
    let (listener, ticket) = listen(Instant::now());
    let socket = TcpStream::connect(ticket.addresses[0]).unwrap();
    let mut link = Link::new(socket, ticket.credentials.client().unwrap()).unwrap();
    link.send(&FromCollector::Hello { name: "node".into(), clock: ClockEstimate::default() }).unwrap();
    link.send_frame(&[0xff; 9]).unwrap();
    while link.fill().is_ok() {
        thread::sleep(Duration::from_millis(1));
    }
    assert!(matches!(next(&listener), Event::Joined { .. }));
    assert!(matches!(next(&listener), Event::Left { is_lost: true, .. }));
}

#[test]
fn the_file_is_private_and_replaces_only_a_stale_one() {
    let (folder, (_listener, ticket)) = (tempfile::tempdir().unwrap(), listen(Instant::now()));
    let path = folder.path().join("agents");
    let published = ticket.publish(&path).unwrap();
    assert_eq!(Ticket::read(&path).unwrap().run_id(), ticket.run_id());
    assert!(matches!(ticket.publish(&path), Err(TicketError::InUse)));
    let text = fs::read(&path).unwrap();
    drop(published);
    assert!(!path.exists());

    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(matches!(Ticket::read(&path), Err(TicketError::Exposed)));
    let published = ticket.publish(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    drop(published);

    fs::write(&path, "node1\n").unwrap();
    assert!(matches!(ticket.publish(&path), Err(TicketError::Foreign)));
    assert_eq!(fs::read(&path).unwrap(), b"node1\n");
}

#[test]
fn a_damaged_message_is_never_a_panic() {
    let request = Request { rates: [(Measurement::CpuStacks, 100.0)].into(), ..Request::default() };
    let order = encode(&FromFrontEnd::Request(request)).unwrap();
    whyslow_fuzzing::fuzz(&[&order], |frame| decode::<FromFrontEnd>(frame).is_ok());
    let claim = Claim { pid: 7, pid_space: "kernel".into(), rank: Some(3), world_size: Some(8) };
    let hello = FromCollector::Hello { name: "node".into(), clock: ClockEstimate::default() };
    let [claim, hello] = [FromCollector::Claim(claim), hello].map(|message| encode(&message).unwrap());
    whyslow_fuzzing::fuzz(&[&claim, &hello], |frame| decode::<FromCollector>(frame).is_ok());
}
