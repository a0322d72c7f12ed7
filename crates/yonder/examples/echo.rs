//! A service that answers each call with its bytes, and its caller. Every language has this
//! example, and any one can call any other.
//!
//! Inside a cluster, run `echo serve NAME` and then `echo call NAME TEXT`.

use std::process::ExitCode;

fn main() -> yonder::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", name] => serve(name)?,
        ["call", name, text] => {
            let reply = yonder::attach()?.connect(name)?.call(text)?;
            println!("{}", String::from_utf8_lossy(&reply));
        }
        _ => {
            eprintln!("usage: echo serve NAME | echo call NAME TEXT");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn serve(name: &str) -> yonder::Result<()> {
    let service = yonder::attach()?.serve(name)?;
    println!("ready");
    loop {
        let request = service.receive()?;
        // A message takes no reply and a caller may have gone, and neither ends the service.
        let _ = request.reply(request.bytes());
    }
}
