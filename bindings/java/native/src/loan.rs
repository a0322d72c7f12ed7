//! An offer's item, read where its sender has it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use yonder::ErrorKind::{InvalidInput, Stale};
use yonder::{Buffer, Pending, Region};

use crate::fields::{Fields, fields};
use crate::glue::fault;
use crate::handles::{self, Held};
use crate::jvm::{Local, Object};
use crate::memory::{Memory, Span};
use crate::service::Offer;

struct Loan {
    /// The oldest comes first. Unlike futures, they are finished by the thread that wants the bytes.
    reads: Mutex<VecDeque<Pending<Buffer>>>,
    item: Region,
    is_mapped: bool,
    offer: Option<yonder::Offer>,
}

impl handles::Object for Loan {
    const NAME: &str = "loan";
}

impl Drop for Loan {
    fn drop(&mut self) {
        drop(self.offer.take().map(yonder::Offer::accept));
    }
}

natives! {
    fn borrow(_, offer: Held<Offer>, index: u64) -> Fields {
        let (family, offer) = (offer.family(), offer.take()?);
        let item = offer.borrow_item(index as usize)?;
        let is_mapped = item.is_mapped();
        let loan = Loan { reads: Mutex::default(), item, is_mapped, offer: Some(offer) };
        Ok(fields![family.issue(loan)?, is_mapped])
    }

    fn readLoan(env, loan: Held<Loan>, offset: u64, into: Local<Object>, span: Span) -> () {
        let mut memory = Memory::blank(env, &into, span)?;
        loan.item.read(offset, memory.bytes_mut())?;
        // A sender that has given up may have changed its memory under the copy.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        if loan.is_mapped && !loan.item.is_mapped() {
            return Err(fault(Stale, "the sender has taken its memory back"));
        }
        memory.give_back(env, &into, span, span.len());
        Ok(())
    }

    fn beginLoanRead(env, loan: Held<Loan>, offset: u64, into: Local<Object>, span: Span) -> () {
        let part = Memory::blank(env, &into, span)?.part(loan.family());
        let part = part.ok_or_else(|| fault(InvalidInput, "this takes the client's pool memory"))?;
        loan.reads.lock().push_back(loan.item.read_async(offset, part));
        Ok(())
    }

    fn finishLoanRead(_, loan: Held<Loan>) -> () {
        let oldest = loan.reads.lock().pop_front();
        oldest.ok_or_else(|| fault(InvalidInput, "no read has been begun"))?.wait()?;
        Ok(())
    }
}
