package yonder;

import java.util.stream.Stream;

/** What went wrong, and whether the operation may have taken effect all the same. */
public final class YonderException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The cause, for programs to act on. Later versions may add to these. */
  public enum Kind {
    /** The handle or its client has been closed. */
    CLOSED,
    /** A name, option or file that cannot be used. */
    INVALID_INPUT,
    /** A number is negative, or reaches outside a region. */
    OUT_OF_RANGE,
    /** An atomic's offset is not a multiple of 8. */
    MISALIGNED,
    /** The region has been freed, or the service has ended. */
    STALE,
    /** Nothing has that name. */
    NOT_FOUND,
    /** The name is taken. */
    ALREADY_EXISTS,
    /** A node has reached its memory limit. */
    OUT_OF_MEMORY,
    /** The tenant may not do that. */
    PERMISSION_DENIED,
    /** Two nodes hold different cluster keys. */
    WRONG_KEY,
    /** The two sides have no version of the protocol in common. */
    INCOMPATIBLE,
    /** This host, device or kind of client cannot do that. */
    UNSUPPORTED,
    /** The limit on locked memory is too low for the NIC. */
    LOCKED_MEMORY,
    /** A node or peer is down, has restarted or is cut off. */
    UNREACHABLE,
    /** The deadline passed. */
    TIMED_OUT,
    /** A bounded queue is full. */
    BUSY,
    /** The operating system or the NIC refused. */
    IO,
    /** A message is over a limit, or does not fit its windows or return buffer. */
    TOO_LARGE,
    /** The service refused the request, or left it unanswered. */
    REFUSED,
    /** The wait was interrupted. A thread's interrupt status stays set. */
    INTERRUPTED,
    /** The client has been fenced, for good. */
    FENCED,
    /** The lock is not held by this guard. */
    NOT_HOLDER,
    /** A member of the barrier has died or left. */
    MEMBER_LOST,
    /** The tenant has reached one of its limits. */
    OVER_QUOTA,
    /** A record is not at the version that was expected. */
    CONFLICT;

    /** By its name in Rust. */
    static Kind named(String name) {
      return Stream.of(values()).filter(kind -> kind.name().replace("_", "").equalsIgnoreCase(name))
          .findAny().orElse(IO);
    }
  }

  private final Kind kind;
  private final boolean mayHaveHappened;

  YonderException(Kind kind, String message, boolean mayHaveHappened) {
    super(message);
    this.kind = kind;
    this.mayHaveHappened = mayHaveHappened;
  }

  /** The cause. */
  public Kind kind() {
    return kind;
  }

  /** False if the operation did not happen and never will. Otherwise see {@link Client#settle}. */
  public boolean mayHaveHappened() {
    return mayHaveHappened;
  }
}
