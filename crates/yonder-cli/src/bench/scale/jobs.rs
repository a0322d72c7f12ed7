//! What is measured: each thing of which a program can have many, through its whole life.

use std::thread;

use anyhow::{Result, ensure};
use yonder::{Access, Batch, RegionOptions, Service, ServiceOptions};

use super::stage::{FAR, NEAR, ROUNDS, Stage, far};

const MIB: usize = 1 << 20;
const PAGE: u64 = 4096;

pub struct Job {
    pub name: &'static str,
    pub usual: usize,
    pub run: fn(&mut Stage, usize) -> Result<()>,
}

pub const JOBS: &[Job] = &[
    Job { name: "regions", usual: 500, run: regions },
    Job { name: "MiB of a region", usual: 64, run: region_size },
    Job { name: "pieces of a region", usual: 30, run: pieces },
    Job { name: "grants of a region", usual: 30, run: grants },
    Job { name: "buffers", usual: 1000, run: buffers },
    Job { name: "writes in a batch", usual: 10_000, run: batch },
    Job { name: "services", usual: 1000, run: services },
    Job { name: "calls in flight", usual: 1000, run: calls },
    Job { name: "group members", usual: 50, run: group },
    Job { name: "locks", usual: 300, run: locks },
    Job { name: "handles of a lock", usual: 200, run: lock_handles },
    Job { name: "records", usual: 300, run: records },
    Job { name: "clients", usual: 50, run: clients },
    Job { name: "nodes", usual: 6, run: nodes },
];

fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("item-{index}")).collect()
}

fn regions(stage: &mut Stage, count: usize) -> Result<()> {
    let (client, names) = (stage.client.clone(), names(count));
    let options = |name| far(RegionOptions::named(name));
    stage.each("create", &names, |_, name| {
        Ok(client.create_with(PAGE, &options(name)).map(drop)?)
    })?;
    let regions = stage.each("open", &names, |_, name| Ok(client.open(name)?))?;
    stage.repeated("list", |_| Ok(client.regions()?.len()))?;
    stage.each("move", &regions, |_, region| Ok(region.move_to(NEAR)?))?;
    stage.each("free", regions, |_, region| Ok(region.free()?)).map(drop)
}

fn region_size(stage: &mut Stage, mebibytes: usize) -> Result<()> {
    let (client, size) = (stage.client.clone(), (mebibytes * MIB) as u64);
    let mut buffer = client.buffer(MIB)?;
    buffer.fill(1);
    let region = stage.whole("create and write", mebibytes, |_| {
        let region = client.create_with(size, &far(RegionOptions::new()))?;
        (0..size).step_by(MIB).try_for_each(|offset| region.write(offset, &buffer))?;
        Ok(region)
    })?;
    stage.each("read", 0..mebibytes, |_, index| {
        Ok(region.read((index * MIB) as u64, &mut buffer)?)
    })?;
    stage.whole("move", mebibytes, |_| Ok(region.move_to(NEAR)?))?;
    stage.whole("free", mebibytes, |_| Ok(region.free()?))
}

fn pieces(stage: &mut Stage, count: usize) -> Result<()> {
    let region = stage.client.create_with(2 * count as u64 * PAGE, &far(RegionOptions::new()))?;
    let offset = |index: usize| 2 * (index % count) as u64 * PAGE;
    stage.each("move", 0..count, |_, index| {
        Ok(region.move_range_to(offset(index), PAGE, NEAR)?)
    })?;
    let mut bytes = vec![0; region.size() as usize];
    stage.whole("read all", count, |_| Ok(region.read(0, &mut bytes)?))?;
    stage.whole("move all", count, |_| Ok(region.move_to(FAR)?))
}

fn grants(stage: &mut Stage, count: usize) -> Result<()> {
    let region = stage.client.create_with(PAGE, &far(RegionOptions::named("granted")))?;
    stage.each("grant", &names(count), |_, tenant| Ok(region.grant(tenant, Access::Read)?))?;
    stage.each("revoke", &names(count), |_, tenant| Ok(region.revoke(tenant)?))?;
    Ok(region.free()?)
}

fn buffers(stage: &mut Stage, count: usize) -> Result<()> {
    let buffers = stage.each("take", 0..count, |stage, _| Ok(stage.client.buffer(4096)?))?;
    stage.close(buffers)
}

fn batch(stage: &mut Stage, count: usize) -> Result<()> {
    let region = stage.client.create_with(8 * count as u64, &far(RegionOptions::new()))?;
    for (step, mut batch) in [("unordered", Batch::new()), ("ordered", Batch::ordered())] {
        (0..count as u64).for_each(|index| _ = batch.write(&region, 8 * index, &[1; 8]));
        stage.repeated(step, |_| Ok(batch.run().map(|()| count)?))?;
    }
    Ok(())
}

fn services(stage: &mut Stage, count: usize) -> Result<()> {
    let services =
        stage.each("serve", &names(count), |stage, name| Ok(stage.client.serve(name)?))?;
    stage.repeated("list", |stage| Ok(stage.client.services()?.len()))?;
    stage.close(services)
}

/// Runs `work` while a thread answers the calls of `service`.
fn serving(service: &Service, work: impl FnOnce() -> Result<()>) -> Result<()> {
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Ok(request) = service.receive() {
                let _ = request.reply(b"");
            }
        });
        let outcome = work();
        service.close();
        outcome
    })
}

fn calls(stage: &mut Stage, count: usize) -> Result<()> {
    let service = stage.attach(FAR)?.serve_with(&ServiceOptions::new())?;
    let target = stage.client.connect_to(service.address())?;
    serving(&service, || {
        stage.repeated("call", |_| {
            let calls: Vec<_> = (0..count).map(|_| target.call_async(b"call")).collect();
            calls.into_iter().try_for_each(|call| call.wait().map(drop))?;
            Ok(count)
        })
    })
}

fn group(stage: &mut Stage, count: usize) -> Result<()> {
    let (server, name) = (stage.attach(FAR)?, format!("group-{count}"));
    let options = ServiceOptions::group(&name);
    let members = stage.each("join", 0..count, |_, _| Ok(server.serve_with(&options)?))?;
    let target = stage.client.connect(&name)?;
    let send_all = |_: &Stage| {
        let sent = target.send_all(b"message")?;
        Ok(sent.into_iter().filter(|(_, outcome)| outcome.is_ok()).count())
    };
    thread::scope(|scope| {
        scope.spawn(|| while members.iter().all(|member| member.receive().is_ok()) {});
        let connected = stage.whole("connect to all", count, |stage| send_all(stage));
        let outcome = connected.and_then(|_| stage.repeated("send to all", send_all));
        members.iter().for_each(Service::interrupt);
        outcome
    })?;
    // Starting a call is where a member is picked.
    let calls =
        stage.each("start a call", 0..ROUNDS * count, |_, _| Ok(target.call_async(b"call")))?;
    drop(calls);
    stage.close(members)
}

fn locks(stage: &mut Stage, count: usize) -> Result<()> {
    let locks = stage.each("open", &names(count), |stage, name| Ok(stage.client.lock(name)?))?;
    stage.each("take", &locks, |_, lock| Ok(lock.acquire()?.release()?))?;
    stage.close(locks)
}

fn lock_handles(stage: &mut Stage, count: usize) -> Result<()> {
    let locks = stage.each("open", 0..count, |stage, _| Ok(stage.client.lock("one")?))?;
    stage.each("take", &locks, |_, lock| Ok(lock.acquire()?.release()?))?;
    stage.close(locks)
}

fn records(stage: &mut Stage, count: usize) -> Result<()> {
    let (records, names) = (stage.client.records(), names(count));
    stage.each("put", &names, |_, name| Ok(records.put(name, &[1; 100])?))?;
    stage.each("get", &names, |_, name| Ok(records.get(name)?))?;
    stage.repeated("list", |_| Ok(records.list("")?.len()))?;
    stage.each("delete", &names, |_, name| Ok(records.delete(name)?)).map(drop)
}

fn clients(stage: &mut Stage, count: usize) -> Result<()> {
    let region = stage.client.create_with(PAGE, &far(RegionOptions::named("shared")))?;
    let clients = stage.each("attach", 0..count, |stage, _| stage.attach(NEAR))?;
    let handles = stage.each("open", &clients, |_, client| Ok(client.open("shared")?))?;
    stage.each("add", 0..ROUNDS * count, |_, index| Ok(handles[index % count].fetch_add(0, 1)?))?;
    ensure!(region.fetch_add(0, 0)? == (ROUNDS * count) as u64, "an add was lost");
    let service = stage.attach(FAR)?.serve_with(&ServiceOptions::new())?;
    serving(&service, || {
        let connect =
            |_: &Stage, client: &yonder::Client| Ok(client.connect_to(service.address())?);
        let targets = stage.each("connect", &clients, connect)?;
        stage
            .each("call", 0..ROUNDS * count, |_, index| Ok(targets[index % count].call(b"call")?))
            .map(drop)
    })?;
    stage.each("fence", &clients, |stage, client| Ok(stage.client.fence(client.id())?))?;
    Ok(region.free()?)
}

fn nodes(stage: &mut Stage, count: usize) -> Result<()> {
    let names = stage.whole("start", count, |stage| stage.grow(count))?;
    let (client, options) = (stage.client.clone(), RegionOptions::new().on(names));
    let bytes = vec![1; count * PAGE as usize];
    let stripe = |_: &Stage| {
        let region = client.create_with(bytes.len() as u64, &options)?;
        region.write(0, &bytes)?;
        Ok(region.free().map(|()| count)?)
    };
    stage.whole("connect", count, |stage| stripe(stage))?;
    stage.repeated("stripe a region", stripe)?;
    stage.repeated("status", |_| Ok(client.status()?.nodes.len()))
}
