package yonder;

/** Names one running service. */
public final class Address extends Identity {
  private Address(byte[] bytes) {
    super(bytes);
  }

  static Address read(Fields fields) {
    return new Address(fields.bytes(BYTES));
  }

  /** The reverse of {@code toBytes}. */
  public static Address fromBytes(byte[] bytes) {
    return new Address(bytes.clone());
  }

  /** The reverse of {@code toString}. */
  public static Address parse(String word) {
    return read(new Fields(Native.parseAddress(word)));
  }
}
