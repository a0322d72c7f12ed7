package yonder.jetty;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.ConnectException;
import java.net.ProtocolException;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.UnaryOperator;
import org.eclipse.jetty.client.Destination;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.io.ClientConnector;
import org.eclipse.jetty.io.Connection;
import org.eclipse.jetty.io.Transport;
import org.eclipse.jetty.util.BufferUtil;
import org.eclipse.jetty.util.Promise;
import org.eclipse.jetty.util.component.ContainerLifeCycle;
import yonder.Address;
import yonder.Client;
import yonder.ClientId;
import yonder.ServiceOptions;
import yonder.Target;
import yonder.YonderException;

/** Makes an HTTP client's connections, each to the service that its destination's host stands for. */
final class Dialer extends ContainerLifeCycle implements Transport {
  private record Name(Client client, String service) {}

  private final HttpClient http;
  private final Client client;
  private final UnaryOperator<String> serviceOfHost;
  /** A target that is kept waits for its service to restart, where a new one would fail at once. */
  private final Map<Name, Target> targets = new ConcurrentHashMap<>();
  private volatile Switchboard switchboard;

  Dialer(HttpClient http, Client client, UnaryOperator<String> serviceOfHost) {
    this.http = http;
    this.client = client;
    this.serviceOfHost = serviceOfHost;
  }

  @Override
  protected void doStart() throws Exception {
    // A server may be any tenant's. Only those that were dialled learn the address.
    switchboard = new Switchboard(client, new ServiceOptions().allowAll(), http.getExecutor(), http.getScheduler(),
        new Switchboard.Owner() { });
    addBean(switchboard, true);
    super.doStart();
  }

  @Override
  protected void doStop() throws Exception {
    super.doStop();
    removeBean(switchboard);
    targets.values().forEach(Target::close);
    targets.clear();
  }

  @Override
  public void connect(SocketAddress unused, Map<String, Object> context) {
    String host = ((Destination) context.get(Destination.CONTEXT_KEY)).getOrigin().getAddress().getHost();
    @SuppressWarnings("unchecked")
    Promise<Connection> promise = (Promise<Connection>) context.get(ClientConnector.CONNECTION_PROMISE_CONTEXT_KEY);
    switchboard.dispatch(() -> {
      try {
        promise.succeeded(open(dial(serviceOfHost.apply(host)), context));
      } catch (YonderException failure) {
        promise.failed(new ConnectException(failure.getMessage()).initCause(failure));
      } catch (IOException | RuntimeException failure) {
        promise.failed(failure);
      }
    });
  }

  private YonderEndPoint dial(String service) throws IOException {
    long millis = http.getConnectTimeout();
    Duration timeout = millis > 0 ? Duration.ofMillis(millis) : ChronoUnit.FOREVER.getDuration();
    Switchboard.Session session = switchboard.session();
    Target named = targets.computeIfAbsent(new Name(session.client(), service), it -> it.client.connect(service));
    List<ByteBuffer> found = named.withTimeout(timeout).call(new Frame(Frame.Kind.FIND, 0, 0).with()).items();
    if (found.size() != 3) {
      throw new ProtocolException("the service " + service + " is not a Jetty connector");
    }
    YonderAddress remote =
        new YonderAddress(UTF_8.decode(found.get(2)).toString(), ClientId.fromBytes(BufferUtil.toArray(found.get(1))));
    long number = ThreadLocalRandom.current().nextLong();
    // It is plugged in first, since the server may speak first.
    YonderEndPoint endPoint = switchboard.plug(Address.fromBytes(BufferUtil.toArray(found.get(0))), remote, number);
    try {
      ByteBuffer address = ByteBuffer.wrap(session.service().address().toBytes());
      endPoint.peer.target.withTimeout(timeout).call(new Frame(Frame.Kind.OPEN, number, 0).with(address));
      return endPoint;
    } catch (YonderException failure) {
      endPoint.close(failure);
      throw failure;
    }
  }

  private Connection open(YonderEndPoint endPoint, Map<String, Object> context) throws IOException {
    try {
      endPoint.setIdleTimeout(http.getIdleTimeout());
      Connection connection = newConnection(endPoint, context);
      endPoint.setConnection(connection);
      endPoint.onOpen();
      connection.onOpen();
      return connection;
    } catch (IOException | RuntimeException failure) {
      endPoint.close(failure);
      throw failure;
    }
  }
}
