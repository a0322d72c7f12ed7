package yonder.jetty;

import java.util.Objects;
import java.util.function.UnaryOperator;
import org.eclipse.jetty.client.Destination;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.HttpClientTransport;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.client.transport.HttpClientTransportOverHTTP;
import yonder.Client;

/**
 * Jetty's HTTP client, for which the host of a URL names the service of a {@link YonderConnector}.
 *
 * <pre>{@code
 * HttpClient http = new YonderHttpClient(Client.attach());
 * http.start();
 * String page = http.GET("http://web/index.html").getContentAsString();
 * }</pre>
 */
public final class YonderHttpClient extends HttpClient {
  private final Dialer dialer;

  /** Speaks HTTP/1.1 to the services of the client's own tenant. The client stays the caller's to close. */
  public YonderHttpClient(Client client) {
    this(client, UnaryOperator.identity(), new HttpClientTransportOverHTTP());
  }

  /**
   * Speaks any of Jetty's protocols.
   *
   * @param serviceOfHost gives the name to connect to, which may be another tenant's {@code TENANT/NAME}
   */
  public YonderHttpClient(Client client, UnaryOperator<String> serviceOfHost, HttpClientTransport protocol) {
    super(protocol);
    dialer = new Dialer(this, Objects.requireNonNull(client), Objects.requireNonNull(serviceOfHost));
  }

  /** The dialer needs the threads that the client makes as it starts. */
  @Override
  protected void doStart() throws Exception {
    super.doStart();
    dialer.start();
  }

  @Override
  protected void doStop() throws Exception {
    dialer.stop();
    super.doStop();
  }

  /** A request that names a transport of its own, such as {@code Transport.TCP_IP}, keeps it. */
  @Override
  public Destination resolveDestination(Request request) {
    return super.resolveDestination(request.getTransport() == null ? request.transport(dialer) : request);
  }
}
