package yonder;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;

/** A handle of a named lock, which is passed on if its holder dies. It is fair, and not reentrant. */
public final class Lock implements AutoCloseable {
  private final Handle handle;

  Lock(Handle handle) {
    this.handle = handle;
  }

  /** The same handle with another limit on the time of each wait. Closing either closes both. */
  public Lock withTimeout(Duration timeout) {
    return new Lock(handle.withTimeout(timeout));
  }

  /** Takes the lock. A wait that fails leaves no trace. */
  public Guard acquire() {
    return new Guard(new Fields(Native.acquire(handle.forWait())));
  }

  /** Takes the lock if it is free. */
  public Optional<Guard> tryAcquire() {
    return Fields.ifAny(Native.tryAcquire(handle), Guard::new);
  }

  /** How many wait for it at this moment. */
  public int waiting() {
    return (int) Native.lockWaiting(handle);
  }

  /** The daemon that it lives on. */
  public String home() {
    return new Fields(Native.lockHome(handle)).text();
  }

  /** Closes the handle, ends its waits, and releases the lock if it holds that. */
  @Override
  public void close() {
    handle.close();
  }

  /** The lock while it is held. Any thread may close it. */
  public final class Guard implements AutoCloseable {
    private final AtomicBoolean isHeld = new AtomicBoolean(true);
    private final Optional<ClientId> deadHolder;
    private final long fencingNumber;

    private Guard(Fields fields) {
      deadHolder = fields.optional(ClientId::read);
      fencingNumber = fields.number();
    }

    /** The last holder, if it died with the lock and may have left its work half done. It has been fenced. */
    public Optional<ClientId> deadHolder() {
      return deadHolder;
    }

    /** Higher than that of every earlier grant, as {@link Long#compareUnsigned} orders them. */
    public long fencingNumber() {
      return fencingNumber;
    }

    /** Releases the lock. It throws if that had been lost, as by a fence or the closing of its handle. */
    @Override
    public void close() {
      if (isHeld.getAndSet(false)) {
        Native.unlock(handle, fencingNumber);
      }
    }
  }
}
