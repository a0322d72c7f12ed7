//! Three processes multiply two matrices in a shared space. Each is a home of the space, too.
//!
//! ```sh
//! yonder up -- cargo run --release --example matrix
//! ```

use std::error::Error;
use std::process::Command;

use yonder_dsm::{Home, Space, SpaceOptions};

const WORKERS: usize = 3;
const N: usize = 240;
type Row = [f64; N];
const MATRIX: usize = N * size_of::<Row>();
/// The offsets of the matrices.
const A: usize = 0;
const B: usize = MATRIX;
const PRODUCT: usize = 2 * MATRIX;

fn main() -> Result<(), Box<dyn Error>> {
    let client = yonder::attach()?;
    if let Some(worker) = std::env::args().nth(1) {
        let _home = Home::join(&client, "matrix")?;
        return work(&client, worker.parse()?);
    }
    let _home = Home::create(&client, "matrix", &SpaceOptions::new(3 * MATRIX).homes(WORKERS))?;
    let start =
        |worker: usize| Command::new(std::env::current_exe()?).arg(worker.to_string()).spawn();
    let others = (1..WORKERS).map(start).collect::<Result<Vec<_>, _>>()?;
    work(&client, 0)?;
    for mut other in others {
        assert!(other.wait()?.success());
    }
    Ok(())
}

fn work(client: &yonder::Client, worker: usize) -> Result<(), Box<dyn Error>> {
    let space = Space::open(client, "matrix")?;
    let barrier = client.barrier("matrix", WORKERS as u32)?;
    let rows = worker * N / WORKERS..(worker + 1) * N / WORKERS;
    let own = |matrix| matrix + rows.start * size_of::<Row>()..matrix + rows.end * size_of::<Row>();

    // Neighbours share a page where their rows meet, and keep each other's bytes.
    let mut hold = space.acquire_all(&[own(A), own(B)])?;
    for (row, i) in hold.slice_mut::<Row>(own(A))?.iter_mut().zip(rows.clone()) {
        *row = std::array::from_fn(|k| (i + k) as f64);
    }
    hold.slice_mut::<Row>(own(B))?.fill(std::array::from_fn(|j| j as f64));
    hold.release()?;
    space.barrier(&barrier)?;

    // SAFETY: nobody writes these two any more.
    let (a, b) = unsafe { (space.slice::<Row>(own(A))?, space.slice::<Row>(B..B + MATRIX)?) };
    let mut hold = space.overwrite(own(PRODUCT))?;
    for (sums, a) in hold.as_mut_slice::<Row>().iter_mut().zip(a) {
        for (factor, b) in a.iter().zip(b) {
            sums.iter_mut().zip(b).for_each(|(sum, value)| *sum += factor * value);
        }
    }
    hold.release()?;
    space.barrier(&barrier)?;

    if worker == 0 {
        // SAFETY: nor this.
        let product = unsafe { space.slice::<Row>(PRODUCT..PRODUCT + MATRIX)? };
        for (i, row) in product.iter().enumerate() {
            assert_eq!(*row, std::array::from_fn(|j| (j * (N * i + N * (N - 1) / 2)) as f64));
        }
        println!("{WORKERS} processes multiplied two matrices of {N} by {N}");
    }
    // A home's pages go with it, so all stay until the product has been read.
    barrier.wait()?;
    Ok(())
}
