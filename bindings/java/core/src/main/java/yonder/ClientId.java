package yonder;

/** Names one client, and never another. */
public final class ClientId extends Identity {
  private ClientId(byte[] bytes) {
    super(bytes);
  }

  static ClientId read(Fields fields) {
    return new ClientId(fields.bytes(BYTES));
  }

  /** The reverse of {@code toBytes}. */
  public static ClientId fromBytes(byte[] bytes) {
    return new ClientId(bytes.clone());
  }

  /** The reverse of {@code toString}. */
  public static ClientId parse(String word) {
    return read(new Fields(Native.parseClientId(word)));
  }
}
