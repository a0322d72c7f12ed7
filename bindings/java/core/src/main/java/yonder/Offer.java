package yonder;

import java.nio.ByteBuffer;
import java.util.Optional;

/** A call or message before anything of it is pulled. A pull closes it. */
public final class Offer implements AutoCloseable {
  final Handle handle;
  private final ClientId sender;
  private final String tenant;
  private final long[] lengths;

  Offer(Fields fields) {
    handle = fields.handle();
    sender = ClientId.read(fields);
    tenant = fields.text();
    lengths = fields.numbers();
  }

  /** As {@link Request#sender}. */
  public ClientId sender() {
    return sender;
  }

  /** As {@link Request#tenant}. */
  public String tenant() {
    return tenant;
  }

  /** The length of each item. */
  public long[] lengths() {
    return lengths.clone();
  }

  /** An item that came with the offer, as a header of up to 4 KiB does unless it is {@link Message#ofLong}. */
  public Optional<ByteBuffer> peek(int index) {
    return Fields.ifAny(Native.peek(handle, index), item -> item.slice(item.number()));
  }

  /** Pulls the items into the Java heap. */
  public Request pull() {
    try (Offer closing = this) {
      return Request.read(new Fields(Native.pull(handle)));
    }
  }

  /**
   * Pulls each item to the start of the window with its index. No link copies if all the windows lie in one
   * {@linkplain Client#buffer pool buffer}; after a failure, bytes may arrive there until {@link Client#settle}.
   */
  public Request pullInto(ByteBuffer... windows) {
    Object[] objects = new Object[windows.length];
    long[] spans = new long[windows.length];
    for (int index = 0; index < objects.length; index++) {
      ByteBuffer window = Spans.writable(windows[index]);
      objects[index] = Spans.object(window);
      spans[index] = Spans.of(window);
    }
    try (Offer closing = this) {
      return Request.read(new Fields(Native.pullInto(handle, objects, spans)));
    }
  }

  /** Refuses the request, unless it has been pulled. */
  @Override
  public void close() {
    handle.close();
  }
}
