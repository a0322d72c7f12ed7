package yonder.jetty;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import yonder.Address;
import yonder.Client;
import yonder.ClientId;
import yonder.Message;
import yonder.Target;
import yonder.YonderException;

/** The switchboard at the other end of some connections. They share one target, since a service takes few. */
final class Peer {
  final Address address;
  final ClientId id;
  final Client client;
  final Target target;
  final Set<YonderEndPoint> endPoints = ConcurrentHashMap.newKeySet();
  private final Target hasty;
  /** The idle timeout ends a connection that is stuck, so messages need no deadline of their own. */
  private final Target patient;
  private final CompletableFuture<Void> death;
  private volatile Throwable loss;

  Peer(Client client, Address address, ClientId id) {
    this.client = client;
    this.address = address;
    this.id = id;
    target = client.connectTo(address);
    hasty = target.withTimeout(Duration.ZERO);
    patient = target.withTimeout(ChronoUnit.FOREVER.getDuration());
    death = client.watch(id);
    death.whenComplete((nothing, failure) -> lose(failure != null ? failure : new IllegalStateException(
        "the client " + id + " at the other end has died")));
  }

  /** Why nothing more can be sent, or null. */
  Throwable loss() {
    return loss;
  }

  /** Sends a short message. It never waits for room: two threads that should be receiving could wait for each other. */
  void post(Message message) {
    if (loss != null) {
      return;
    }
    try {
      hasty.send(message);
    } catch (YonderException failure) {
      boolean isFull = failure.kind() == YonderException.Kind.TIMED_OUT
          || failure.kind() == YonderException.Kind.INTERRUPTED;
      if (isFull && !failure.mayHaveHappened()) {
        offer(message).exceptionally(this::lose);
      } else {
        lose(failure);
      }
    }
  }

  /** Sends a message, and ends when the other end has all of it. */
  CompletableFuture<Void> offer(Message message) {
    return patient.sendAsync(message);
  }

  Void lose(Throwable cause) {
    if (loss == null) {
      loss = cause;
      endPoints.forEach(endPoint -> endPoint.onLost(cause));
    }
    return null;
  }

  /** May wait for the last messages to leave. */
  void close() {
    death.cancel(false);
    target.close();
  }
}
