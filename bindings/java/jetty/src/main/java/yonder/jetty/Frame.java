package yonder.jetty;

import java.net.ProtocolException;
import java.nio.ByteBuffer;
import yonder.Message;

/**
 * The first item of every call and message between the two ends.
 *
 * @param connection the number that the client has given the connection
 * @param number the bytes of a {@code CREDIT}, or the slot of a {@code LOAN} or an {@code AGAIN}
 */
record Frame(Kind kind, long connection, int number) {
  /** Their order is their number. */
  enum Kind {
    /** A call to the name. The reply is the address and the client id of one running connector. */
    FIND,
    /** A call to that address, with the address at which the client receives. */
    OPEN,
    /** The other items are the next bytes. */
    DATA,
    /** Some have been read, so that many more may be sent in short messages. */
    CREDIT,
    /** No more bytes follow. */
    FINISH,
    /** Nor are any more read. */
    CLOSE,
    /** Nor can those that have yet to be pulled be trusted. */
    RESET,
    /** A long message, whose other item is the next bytes. They are kept in the slot, unless that is 0. */
    LOAN,
    /** The slot's bytes are the next. */
    AGAIN,
    /** The oldest loan has been read to its end. */
    READ
  }

  static final int LENGTH = 14;
  /** The most bytes of a connection in one short message. */
  static final int MOST_SHORT = Message.MAX_SHORT_LENGTH - LENGTH;
  /** The credit with which each direction starts. */
  static final int WINDOW = 512 << 10;
  /** Even a kept loan makes its write wait for the reader, which costs more than copying fewer bytes does. */
  static final int LEAST_LOAN = 256 << 10;
  /** The most bytes that are copied for one loan. The reader of a longer one shows life after each so many. */
  static final int STRIDE = 4 << 20;
  /** The loans of one direction that may wait to be read. */
  static final int MOST_UNREAD = 2;
  /** Those that may be kept. */
  static final int SLOTS = 8;

  private static final byte VERSION = 1;
  private static final Kind[] KINDS = Kind.values();

  /** The credit that a short message takes. Tiny ones must not be had by the million. */
  static int cost(int length) {
    return length + 128;
  }

  static Frame read(ByteBuffer bytes) throws ProtocolException {
    if (bytes.remaining() != LENGTH || bytes.get() != VERSION) {
      throw new ProtocolException("the request is not of version " + VERSION + " of Yonder's protocol for Jetty");
    }
    int kind = Byte.toUnsignedInt(bytes.get());
    if (kind >= KINDS.length) {
      throw new ProtocolException("no frame is of the kind " + kind);
    }
    return new Frame(KINDS[kind], bytes.getLong(), bytes.getInt());
  }

  Message with(ByteBuffer... items) {
    ByteBuffer[] all = new ByteBuffer[items.length + 1];
    all[0] = ByteBuffer.allocate(LENGTH).put(VERSION).put((byte) kind.ordinal()).putLong(connection).putInt(number)
        .flip();
    System.arraycopy(items, 0, all, 1, items.length);
    return Message.of(all);
  }
}
