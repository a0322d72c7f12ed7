package yonder;

import java.nio.ByteBuffer;

/**
 * The items of a call, a reply or a message. It refers to the bytes, and takes them each time that it is sent.
 * Only a read-only heap buffer is copied at once.
 *
 * <p>A long message's items in {@linkplain Client#buffer pool memory} are pulled from where they are, and must
 * stay unchanged until the operation has ended. All other bytes are copied before the sending method returns.
 */
public final class Message {
  /** The most bytes of a short message. */
  public static final int MAX_SHORT_LENGTH = 60 << 10;

  final Object[] items;
  /** Each item's span, and then the form. */
  final long[] words;

  private Message(int form, ByteBuffer... buffers) {
    items = new Object[buffers.length];
    words = new long[buffers.length + 1];
    for (int index = 0; index < items.length; index++) {
      ByteBuffer item = Spans.readable(buffers[index]);
      items[index] = Spans.object(item);
      words[index] = Spans.of(item);
    }
    words[items.length] = form;
  }

  /** A message of one item. */
  public static Message of(byte[] item) {
    return of(ByteBuffer.wrap(item));
  }

  /** A message that is short if it fits, and otherwise long. */
  public static Message of(ByteBuffer... items) {
    return new Message(0, items);
  }

  /** A message that is refused if it cannot be short. */
  public static Message ofShort(ByteBuffer... items) {
    return new Message(1, items);
  }

  /** A message whose receiver pulls every item. As a reply it is never pushed. */
  public static Message ofLong(ByteBuffer... items) {
    return new Message(2, items);
  }
}
