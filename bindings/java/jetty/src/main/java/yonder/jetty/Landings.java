package yonder.jetty;

import java.nio.ByteBuffer;
import java.util.concurrent.BlockingDeque;
import java.util.concurrent.LinkedBlockingDeque;
import yonder.Client;
import yonder.Message;
import yonder.Offer;
import yonder.Request;
import yonder.YonderException;

/** The buffers into which messages are pulled. Jetty's own are too small for that, and fresh ones are slow. */
final class Landings {
  /**
   * A message's bytes after its frame.
   *
   * @param landing what they lie in, if that is to be given back
   */
  record Landed(ByteBuffer bytes, ByteBuffer landing) {}

  /** Smaller messages go to the heap, so that a window of them does not hold many buffers. */
  private static final int LEAST = 8 << 10;

  private final BlockingDeque<ByteBuffer> forShort = new LinkedBlockingDeque<>(256);
  private final BlockingDeque<ByteBuffer> forLong = new LinkedBlockingDeque<>(16);
  private final Client client;

  Landings(Client client) {
    this.client = client;
  }

  static long lengthOf(Offer offer) {
    long length = 0;
    for (long item : offer.lengths()) {
      length += item;
    }
    return length;
  }

  /** Pulls a short message. */
  Landed pull(Offer offer) {
    long length = lengthOf(offer);
    if (length < LEAST) {
      try (Request request = offer.pull()) {
        return new Landed(request.data().position(Frame.LENGTH), null);
      }
    }
    ByteBuffer landing = takeShort();
    long[] lengths = offer.lengths();
    ByteBuffer[] windows = new ByteBuffer[lengths.length];
    for (int index = 0, end = 0; index < lengths.length; end += (int) lengths[index++]) {
      windows[index] = landing.slice(end, (int) lengths[index]);
    }
    offer.pullInto(windows).close();
    return new Landed(landing.slice(Frame.LENGTH, (int) length - Frame.LENGTH), landing);
  }

  private ByteBuffer takeShort() {
    ByteBuffer spare = forShort.pollFirst();
    return spare != null ? spare : ByteBuffer.allocateDirect(Message.MAX_SHORT_LENGTH);
  }

  /** A landing for a {@link Pull}: pool memory, or the heap's if the node is full. */
  ByteBuffer takeLong() {
    ByteBuffer spare = forLong.pollFirst();
    try {
      return spare != null ? spare : client.buffer(Pull.LANDING);
    } catch (YonderException full) {
      return ByteBuffer.allocate(Pull.LANDING);
    }
  }

  /** The last one is taken first, since it is in the processor's cache. */
  void giveBack(ByteBuffer landing) {
    if (landing != null) {
      (landing.capacity() == Pull.LANDING ? forLong : forShort).offerFirst(landing);
    }
  }
}
