package yonder.jetty;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.eclipse.jetty.io.EndPoint;
import org.eclipse.jetty.util.component.AbstractLifeCycle;
import org.eclipse.jetty.util.thread.Scheduler;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import yonder.Address;
import yonder.Client;
import yonder.ClientId;
import yonder.Message;
import yonder.Offer;
import yonder.Request;
import yonder.Service;
import yonder.ServiceOptions;
import yonder.YonderException;

/**
 * The service at which the frames of a connector's or a client's connections arrive. It stands where Jetty has a
 * selector: one thread at a time receives, which keeps each connection's order.
 */
final class Switchboard extends AbstractLifeCycle {
  private static final Logger LOG = LoggerFactory.getLogger(Switchboard.class);
  private static final int MOST_KEPT_LOANS = 4096;

  /** The connector or the client whose connections these are. */
  interface Owner {
    /** Answers a call. It may wait. */
    default void onCall(Frame frame, Request call) {
      call.close();
    }

    /** Whether a peer may go on seeing memory that has been written to it, whatever that is used for next. */
    default boolean trusts(YonderAddress peer) {
      return false;
    }

    default void onClosed(EndPoint endPoint) {}

    /** The client has been fenced, or has lost its daemon. */
    default void onClientEnded() {}
  }

  /** What lasts until the daemon is lost. */
  record Session(Client client, Service service, Landings landings, YonderAddress address) {}

  private record Key(ClientId peer, long number) {}

  /** The address is only its client's word, so another must not be able to take it. */
  private record PeerKey(ClientId peer, Address address) {}

  final Scheduler scheduler;
  private final Executor executor;
  private final Client given;
  private final ServiceOptions options;
  private final Owner owner;
  private final Map<Key, YonderEndPoint> endPoints = new ConcurrentHashMap<>();
  private final Map<PeerKey, Peer> peers = new ConcurrentHashMap<>();
  private final Semaphore room = new Semaphore(MOST_KEPT_LOANS);
  private volatile Session session;

  Switchboard(Client client, ServiceOptions options, Executor executor, Scheduler scheduler, Owner owner) {
    this.given = client;
    this.options = options.maxLength(Frame.LENGTH + (long) Integer.MAX_VALUE);
    this.executor = executor;
    this.scheduler = scheduler;
    this.owner = owner;
  }

  @Override
  protected void doStart() {
    serve(given);
  }

  private void serve(Client client) {
    Session fresh = new Session(client, client.serve(options), new Landings(client),
        new YonderAddress(client.tenant(), client.id()));
    session = fresh;
    new Baton(() -> produce(fresh), executor, scheduler).start();
  }

  @Override
  protected synchronized void doStop() {
    if (session != null) {
      session.service.close();
      endPoints.values().forEach(EndPoint::close);
      peers.values().forEach(Peer::close);
      peers.clear();
      release(session.client);
    }
  }

  private void release(Client client) {
    if (client != given) {
      client.close();
    }
  }

  Session session() {
    return session;
  }

  Landings landings() {
    return session.landings;
  }

  /** Has a permit for each loan that a peer may yet keep. */
  Semaphore roomFor(YonderAddress peer) {
    return owner.trusts(peer) ? room : new Semaphore(0);
  }

  YonderAddress localAddress() {
    return session.address;
  }

  /** Makes an end of a connection to the service at an address. This may wait for the nodes. */
  YonderEndPoint plug(Address address, YonderAddress remote, long number) throws IOException {
    YonderEndPoint[] made = {null};
    Key key = new Key(remote.client(), number);
    peers.compute(new PeerKey(key.peer, address), (same, known) -> {
      Peer peer = known != null && known.loss() == null ? known : new Peer(session.client, address, key.peer);
      YonderEndPoint endPoint = new YonderEndPoint(this, peer, number, remote);
      if (endPoints.putIfAbsent(key, endPoint) == null) {
        peer.endPoints.add(endPoint);
        made[0] = endPoint;
      } else if (peer != known) {
        peer.close();
        return known;
      }
      return peer;
    });
    if (made[0] == null) {
      throw new ProtocolException("the connection's number is taken");
    }
    if (made[0].peer.loss() != null || !isRunning()) {
      made[0].close();
      throw new IOException("one end has gone", made[0].peer.loss());
    }
    return made[0];
  }

  void onClosed(YonderEndPoint endPoint, Throwable cause) {
    Peer peer = endPoint.peer;
    endPoints.remove(new Key(peer.id, endPoint.number), endPoint);
    dispatch(() -> {
      if (endPoint.getConnection() != null) {
        endPoint.getConnection().onClose(cause);
      }
      owner.onClosed(endPoint);
      peer.endPoints.remove(endPoint);
      PeerKey key = new PeerKey(peer.id, peer.address);
      if (peers.compute(key, (same, it) -> it == peer && peer.endPoints.isEmpty() ? null : it) != peer
          && peer.endPoints.isEmpty()) {
        peer.close();
      }
    });
  }

  void dispatch(Runnable task) {
    try {
      executor.execute(task);
    } catch (RejectedExecutionException stopped) {
      task.run();
    }
  }

  /** Receives until there is work for Jetty. */
  private Baton.Work produce(Session present) {
    for (;;) {
      Offer offer;
      try {
        offer = present.service.receiveOffer();
      } catch (YonderException end) {
        // A handler may have left this thread interrupted.
        if (Thread.interrupted() && end.kind() == YonderException.Kind.INTERRUPTED && isRunning()) {
          continue;
        }
        onEnd(present, end);
        return null;
      }
      try {
        Baton.Work work = deliver(offer);
        if (work != null) {
          return work;
        }
      } catch (ProtocolException | RuntimeException | OutOfMemoryError failure) {
        LOG.debug("passing over a message of {}", offer.sender(), failure);
        offer.close();
      }
    }
  }

  private Baton.Work deliver(Offer offer) throws ProtocolException {
    boolean isShort = Landings.lengthOf(offer) <= Message.MAX_SHORT_LENGTH;
    Frame frame = frameOf(offer, isShort);
    if (isShort && (frame.kind() == Frame.Kind.FIND || frame.kind() == Frame.Kind.OPEN)) {
      Request call = offer.pull();
      return call.isCall() ? new Baton.Work(null, () -> owner.onCall(frame, call)) : null;
    }
    YonderEndPoint endPoint = endPoints.get(new Key(offer.sender(), frame.connection()));
    if (endPoint == null) {
      // To refuse a short one would fail the next send of its peer, on any connection.
      if (isShort) {
        offer.pull().close();
      }
      offer.close();
      return null;
    }
    try {
      Runnable task = isShort ? endPoint.onShort(frame, offer) : endPoint.onLong(frame, offer);
      return task == null ? null : new Baton.Work(endPoint, task);
    } catch (ProtocolException | RuntimeException | OutOfMemoryError failure) {
      // Its stream would otherwise go on with bytes missing.
      endPoint.onBroken(failure);
      throw failure;
    }
  }

  /** A caller that has the wrong service or version is told so. */
  private static Frame frameOf(Offer offer, boolean isShort) throws ProtocolException {
    try {
      return Frame.read(offer.peek(0).orElseGet(() -> ByteBuffer.allocate(0)));
    } catch (ProtocolException breach) {
      Request request = isShort && offer.peek(0).isPresent() ? offer.pull() : null;
      if (request != null && request.isCall()) {
        request.refuse(breach.getMessage());
      }
      throw breach;
    }
  }

  private synchronized void onEnd(Session ended, YonderException cause) {
    if (isRunning() && ended == session) {
      LOG.warn("Yonder's service has ended, and its connections with it: {}", cause.getMessage());
      owner.onClientEnded();
      peers.values().forEach(peer -> peer.lose(cause));
      if (cause.kind() != YonderException.Kind.CLOSED) {
        dispatch(() -> recover(ended));
      }
    }
  }

  /** Serves again once the daemon is back. */
  private void recover(Session ended) {
    Client fresh = null;
    try {
      fresh = given.reconnect();
      release(replace(ended, fresh) ? ended.client : fresh);
    } catch (YonderException failure) {
      LOG.debug("cannot serve yet", failure);
      if (fresh != null) {
        fresh.close();
      }
      if (isRunning() && failure.kind() != YonderException.Kind.CLOSED) {
        scheduler.schedule(() -> dispatch(() -> recover(ended)), 500, TimeUnit.MILLISECONDS);
      }
    }
  }

  private synchronized boolean replace(Session ended, Client fresh) {
    if (!isRunning() || ended != session) {
      return false;
    }
    serve(fresh);
    LOG.info("Yonder's service is back");
    return true;
  }
}
