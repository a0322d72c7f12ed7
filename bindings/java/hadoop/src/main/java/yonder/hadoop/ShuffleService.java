package yonder.hadoop;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import yonder.Client;
import yonder.Request;
import yonder.Service;
import yonder.ServiceOptions;
import yonder.YonderException;

/**
 * The service that answers fetches, for as long as there is a daemon to attach to. It pushes each piece into its
 * caller's buffer, so a reducer that pauses holds up no thread here.
 */
final class ShuffleService implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ShuffleService.class);

  private final Configuration conf;
  private final String name;
  private final int threads;
  private final Jobs jobs;
  private final MapOutputs outputs;
  private final CountDownLatch closing = new CountDownLatch(1);
  private final Thread keeper = new Thread(this::keepServing, "yonder-shuffle");
  private Client client;
  private Service service;

  ShuffleService(Configuration conf, String name, Jobs jobs, MapOutputs outputs) {
    this.conf = conf;
    this.name = name;
    this.jobs = jobs;
    this.outputs = outputs;
    threads = conf.getInt(Settings.THREADS, Math.min(16, 2 * Runtime.getRuntime().availableProcessors()));
    if (threads < 1) {
      throw new IllegalArgumentException(Settings.THREADS + " must be at least 1, and is " + threads);
    }
    // A node manager that cannot serve should say so as it starts, and not in some job's failure.
    serve(Duration.ofSeconds(10));
    keeper.setDaemon(true);
    keeper.start();
  }

  private synchronized void serve(Duration wait) {
    if (closing.getCount() > 0) {
      client = Settings.attach(conf, wait);
      try {
        // Tasks may run as any user. It is the job's token that admits them.
        service = client.serve(ServiceOptions.named(name).allowAll().maxLength(Fetch.MOST_CALL));
      } catch (YonderException failure) {
        client.close();
        throw failure;
      }
      LOG.info("Serving map output as {}/{}", client.tenant(), name);
    }
  }

  private void keepServing() {
    try {
      for (work(); !closing.await(500, TimeUnit.MILLISECONDS);) {
        try {
          serve(Duration.ZERO);
          work();
        } catch (YonderException failure) {
          LOG.debug("Cannot serve map output yet", failure);
        }
      }
    } catch (InterruptedException interruption) {
      Thread.currentThread().interrupt();
    }
  }

  /** Returns when the service has ended. */
  private void work() throws InterruptedException {
    List<Thread> workers = new ArrayList<>();
    for (int number = 0; number < threads; number++) {
      workers.add(new Thread(this::answerAll, "yonder-shuffle-" + number));
      workers.get(number).start();
    }
    for (Thread worker : workers) {
      worker.join();
    }
    client.close();
  }

  private void answerAll() {
    ByteBuffer buffer = allocate();
    try {
      for (;;) {
        try (Request request = service.receive()) {
          answer(request, buffer);
        }
      }
    } catch (YonderException end) {
      if (closing.getCount() > 0) {
        LOG.warn("Yonder's shuffle service has ended, and will start again: {}", end.getMessage());
      }
      service.close();
    }
  }

  /** Any direct buffer will do, but some links must copy from one that is not in the pool. */
  private ByteBuffer allocate() {
    try {
      return client.buffer(Fetch.PIECE);
    } catch (YonderException full) {
      return ByteBuffer.allocateDirect(Fetch.PIECE);
    }
  }

  private void answer(Request request, ByteBuffer buffer) {
    try {
      try {
        // Any other reply would be pulled from the buffer after this has returned.
        if (request.returnBufferLength().isEmpty()) {
          throw new IOException("a fetch must be a call with a return buffer");
        }
        Fetch fetch = Fetch.fromCall(request.items());
        Jobs.Job job = jobs.get(fetch.map().getJobID());
        fetch.checkCall(request.items(), request.sender(), job.key());
        request.reply(fetch.toReply(outputs.read(job, fetch, buffer), request.sender(), job.key()));
      } catch (IOException | IllegalArgumentException failure) {
        LOG.warn("Refusing a fetch by the tenant {}: {}", request.tenant(), failure.toString());
        request.refuse(String.valueOf(failure.getMessage()));
      }
    } catch (RuntimeException failure) {
      LOG.info("Cannot answer a fetch: {}", failure.toString());
    }
  }

  @Override
  public synchronized void close() {
    closing.countDown();
    client.close();
  }
}
