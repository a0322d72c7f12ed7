package yonder.jetty;

import java.net.SocketAddress;
import java.util.Arrays;
import yonder.ClientId;

/** Who is at one end of a connection. A handler finds its caller's in the request's connection metadata. */
public final class YonderAddress extends SocketAddress {
  private static final long serialVersionUID = 1;

  private final String tenant;
  private final byte[] client;

  YonderAddress(String tenant, ClientId client) {
    this.tenant = tenant;
    this.client = client.toBytes();
  }

  /** The tenant. At a server, the caller's node vouches for it. */
  public String tenant() {
    return tenant;
  }

  /** The client, for which the same holds. */
  public ClientId client() {
    return ClientId.fromBytes(client);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof YonderAddress address && Arrays.equals(client, address.client);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(client);
  }

  /** The tenant alone, since Jetty puts this where a host's name would stand, as in a request log. */
  @Override
  public String toString() {
    return tenant;
  }
}
