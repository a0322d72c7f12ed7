package yonder;

import java.util.Arrays;

/** Sixteen bytes that name something in a cluster. */
abstract class Identity {
  /** The length of {@link #toBytes}. */
  public static final int BYTES = 16;

  final byte[] bytes;

  Identity(byte[] bytes) {
    if (bytes.length != BYTES) {
      throw new YonderException(YonderException.Kind.INVALID_INPUT, "an identity has 16 bytes", false);
    }
    this.bytes = bytes;
  }

  /** Its form for a message or a region, the same in every language. */
  public byte[] toBytes() {
    return bytes.clone();
  }

  @Override
  public boolean equals(Object other) {
    return other != null && other.getClass() == getClass() && Arrays.equals(bytes, ((Identity) other).bytes);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(bytes);
  }

  /** One word, the same in every language. */
  @Override
  public String toString() {
    return new Fields(Native.formatIdentity(bytes)).text();
  }
}
