package yonder;

import java.util.List;
import java.util.Map;

/**
 * A cluster, as one node sees it.
 *
 * @param via the node that answered
 * @param directory the directory's address
 */
public record Status(String via, String directory, boolean directoryUp, List<Node> nodes) {
  /**
   * One member.
   *
   * @param usage its counters, as {@code yonder status --json} names them, or none if it did not answer
   */
  public record Node(String name, String address, long pid, boolean up, boolean guest, boolean draining,
      Transport transport, Map<String, Long> usage) {
    Node(Fields it) {
      this(it.text(), it.text(), it.number(), it.flag(), it.flag(), it.flag(), it.word(Transport.class),
          it.map(Fields::text, Fields::number));
    }
  }

  Status(Fields it) {
    this(it.text(), it.text(), it.flag(), it.list(Node::new));
  }
}
