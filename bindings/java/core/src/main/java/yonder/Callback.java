package yonder;

import java.util.function.Consumer;

/** A handler that runs for each request to its address, one at a time. A call must be answered before it returns. */
public final class Callback implements AutoCloseable {
  private final Service service;
  private final Thread thread;

  Callback(Service service, Consumer<Request> handler) {
    this.service = service;
    thread = new Thread(() -> serve(service, handler), "yonder-callback");
    thread.setDaemon(true);
    thread.start();
  }

  private static void serve(Service service, Consumer<Request> handler) {
    try (service) {
      for (;;) {
        try {
          handle(service.receive(), handler);
        } catch (OutOfMemoryError failure) {
          report(failure);
        }
      }
    } catch (YonderException end) {
      // The service or its client has ended, which callers are told.
    }
  }

  private static void handle(Request request, Consumer<Request> handler) {
    try (request) {
      handler.accept(request);
    } catch (RuntimeException failure) {
      report(failure);
    }
    Thread.interrupted();
  }

  private static void report(Throwable failure) {
    Thread.currentThread().getUncaughtExceptionHandler().uncaughtException(Thread.currentThread(), failure);
  }

  /** What to pass to others, who then {@linkplain Client#connectTo connect to} it. */
  public Address address() {
    return service.address();
  }

  /** Ends the service, and waits for the handler to return. */
  @Override
  public void close() {
    service.close();
    try {
      if (Thread.currentThread() != thread) {
        thread.join();
      }
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
  }
}
