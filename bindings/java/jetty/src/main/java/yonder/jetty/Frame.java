package yonder.jetty;

import java.net.ProtocolException;
import java.nio.ByteBuffer;
import yonder.Message;

/**
 * The first item of every call and message between the two ends.
 *
 * @param connection the number that the client has given the connection
 * @param credit how much more of short messages the receiver of a {@code CREDIT} may send
 */
record Frame(Kind kind, long connection, int credit) {
  /** Their order is their number. */
  enum Kind {
    /** A call to the name. The reply is the address and the client id of one running connector. */
    FIND,
    /** A call to that address, with the address at which the client receives. */
    OPEN,
    /** The other items are the next bytes. */
    DATA,
    /** Some have been read. */
    CREDIT,
    /** No more bytes follow. */
    FINISH,
    /** Nor are any more read. */
    CLOSE,
    /** Nor can those that have yet to be pulled be trusted. */
    RESET
  }

  static final int LENGTH = 14;
  /** The most bytes of a connection in one short message. */
  static final int MOST_SHORT = Message.MAX_SHORT_LENGTH - LENGTH;
  /** The credit with which each direction starts. */
  static final int WINDOW = 512 << 10;
  /** A long message takes several exchanges with the nodes, which fewer bytes than this do not repay. */
  static final int LEAST_LONG = 256 << 10;
  static final int MOST_LONG = 4 << 20;
  /** The long messages of one direction that may wait to be pulled. */
  static final int MOST_PULLS = 2;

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
    all[0] = ByteBuffer.allocate(LENGTH).put(VERSION).put((byte) kind.ordinal()).putLong(connection).putInt(credit)
        .flip();
    System.arraycopy(items, 0, all, 1, items.length);
    return Message.of(all);
  }
}
