//! Run inside a cluster: `cargo run --release -- up -- cargo run --release --example hello`

fn main() -> yonder::Result<()> {
    let client = yonder::attach()?;
    let options = yonder::RegionOptions::named("hello").on(["n2"]);
    let region = client.create_with(4096, &options)?;
    region.write(8, b"hello, yonder")?;
    region.fetch_add(0, 1)?;

    // Any client of the same user, on any node, can do this.
    let other = yonder::embed()?.open("hello")?;
    let mut text = [0; 13];
    other.read(8, &mut text)?;
    let visits = other.fetch_add(0, 1)? + 1;
    println!("{} ({visits} visits)", String::from_utf8_lossy(&text));

    region.free()
}
