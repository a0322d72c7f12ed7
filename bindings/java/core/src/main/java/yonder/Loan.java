package yonder;

import java.nio.ByteBuffer;

/**
 * An offer's item, read where its sender has it. This class serves Yonder's own jars and is no part of the API: it
 * may change in any release.
 *
 * @hidden
 */
public final class Loan implements AutoCloseable {
  private final Handle handle;
  private final boolean isMapped;

  private Loan(Fields fields) {
    handle = fields.handle();
    isMapped = fields.flag();
  }

  /** Takes an offer over. The item must lie in its sender's pool memory, or be the only one that was copied. */
  public static Loan of(Offer offer, int index) {
    try (offer) {
      return new Loan(new Fields(Native.borrow(offer.handle, index)));
    }
  }

  /** Where bytes lie that a client can lend with no copy, and otherwise 0. It is not reused while they are lent. */
  public static long addressOf(Client client, ByteBuffer bytes) {
    return bytes.isDirect() ? Native.poolAddress(client.handle, bytes, Spans.of(bytes)) : 0;
  }

  /** Whether a read is only a copy. */
  public boolean isMapped() {
    return isMapped;
  }

  /** Fills a buffer. */
  public void read(long offset, ByteBuffer into) {
    Native.readLoan(handle, offset, Spans.object(Spans.writable(into)), Spans.of(into));
  }

  /** Begins to fill pool memory, which must not be used again unless {@link #finishRead} has succeeded. */
  public void beginRead(long offset, ByteBuffer into) {
    Native.beginLoanRead(handle, offset, Spans.object(Spans.writable(into)), Spans.of(into));
  }

  /** Finishes the oldest read on this thread, which saves a future's two wake-ups. */
  public void finishRead() {
    Native.finishLoanRead(handle);
  }

  /** Tells the sender that its message has been received. */
  @Override
  public void close() {
    handle.close();
  }
}
