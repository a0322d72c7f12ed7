package yonder.jetty;

import java.net.ProtocolException;
import yonder.Loan;
import yonder.Offer;

/** The loans that one connection has been given, by their slots. Its {@link Lender} says which to keep. */
final class Borrower {
  private record Held(Loan loan, long length) {}

  private final Held[] slots = new Held[Frame.SLOTS + 1];
  private final Landings landings;

  Borrower(Landings landings) {
    this.landings = landings;
  }

  /** Starts to read an offer, which then takes the slot; or, if that is null, what the slot has. */
  Pull pull(int slot, Offer offer) throws ProtocolException {
    if (offer != null) {
      Held fresh = new Held(Loan.of(offer, 1), offer.lengths()[1]);
      empty(slot);
      slots[slot] = fresh;
    }
    if (slots[slot] == null) {
      throw new ProtocolException("the other end has lent nothing in the slot " + slot);
    }
    return new Pull(slots[slot].loan, slots[slot].length, landings);
  }

  void empty(int slot) {
    if (slots[slot] != null) {
      slots[slot].loan.close();
      slots[slot] = null;
    }
  }

  void emptyAll() {
    for (int slot = 0; slot < slots.length; slot++) {
      empty(slot);
    }
  }
}
