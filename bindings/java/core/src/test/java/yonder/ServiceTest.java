package yonder;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static yonder.Checks.assertFails;
import static yonder.Checks.eventually;
import static yonder.Checks.randomBytes;

import java.io.IOException;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import yonder.YonderException.Kind;

class ServiceTest extends OnEachLink {
  private static void echo(Request request) {
    request.reply(Message.of(request.items().toArray(ByteBuffer[]::new)));
  }

  /** Another process's service. */
  public static void main(String[] arguments) throws IOException {
    Client client = Cluster.attach(arguments[0], "n2");
    Child.announce(client.callback(ServiceTest::echo).address());
    Reference.reachabilityFence(client);
  }

  @Test
  void everyShapeIsEchoedByAnotherProcess() throws IOException {
    try (Child server = Child.java(ServiceTest.class, cluster.dir())) {
      Target target = near.connectTo(Address.parse(server.readLine()));
      ByteBuffer header = ByteBuffer.wrap(utf8("header"));
      ByteBuffer returned = near.buffer(1 << 20);
      for (int size : new int[] {0, 100, 200_000}) {
        for (ByteBuffer body : everyKind(near, randomBytes(size))) {
          List<ByteBuffer> items = List.of(header, body);
          assertEquals(items, target.call(Message.of(header, body)).items());
          assertEquals(items, target.callAsync(Message.ofLong(header, body)).join().items());
          assertEquals(items, target.callInto(Message.of(header, body), returned).join().items());
          assertEquals(body, returned.slice(6, size));
        }
      }
      assertEquals(link, Settings.word(target.link().orElseThrow()));
      assertFails(Kind.TOO_LARGE, () -> target.call(Message.ofShort(returned)));
      assertFails(Kind.INVALID_INPUT, () -> target.callInto(Message.of(header), ByteBuffer.allocate(64)).join());
    }
  }

  @Test
  void poolMemoryIsPulledFromWhereItIsIntoAnyWindow() {
    Service service = far.serve("windows");
    Target target = near.connect("windows");
    ByteBuffer body = near.buffer(100_000);
    for (ByteBuffer window : everyKind(far, new byte[100_001])) {
      body.put(0, new byte[100_000]);
      CompletableFuture<Void> sent = target.sendAsync(Message.of(ByteBuffer.wrap(utf8("head")), body));
      Offer offer = service.receiveOffer();
      assertEquals(near.id(), offer.sender());
      assertEquals(ByteBuffer.wrap(utf8("head")), offer.peek(0).orElseThrow());
      assertTrue(offer.peek(1).isEmpty());
      // Had it been copied at the send, this would not arrive.
      body.put(0, randomBytes(100_000));
      Request request = offer.pullInto(window.duplicate().clear().limit(4), window);
      assertArrayEquals(new long[] {4, 100_000}, request.lengths());
      assertEquals(body, window.slice(window.position(), 100_000));
      assertFails(Kind.CLOSED, offer::pull);
      assertFails(Kind.INVALID_INPUT, () -> request.reply(new byte[0]));
      sent.join();
    }
  }

  @Test
  void aLoanIsReadInPlaceUntilEitherSideEndsIt() throws Exception {
    Service service = far.serve("loans");
    Target target = near.connect("loans");
    ByteBuffer body = near.buffer(100_000).put(0, randomBytes(100_000));
    ByteBuffer window = far.buffer(10);
    CompletableFuture<Void> sent = target.sendAsync(Message.of(body));
    try (Loan loan = Loan.of(service.receiveOffer(), 0)) {
      loan.beginRead(7, window);
      loan.finishRead();
      assertEquals(body.slice(7, 10), window);
      assertFails(Kind.OUT_OF_RANGE, () -> loan.read(99_999, window));
    }
    sent.join();
    sent = target.sendAsync(Message.of(body));
    Loan kept = Loan.of(service.receiveOffer(), 0);
    sent.cancel(false);
    eventually("the memory has been taken back", () -> Checks.usage(near, "n1", "loans") == 0);
    assertFails(Kind.STALE, () -> kept.read(0, window));
  }

  @Test
  void whatIsNotAnsweredFailsAtItsCaller() throws Exception {
    Service service = far.serve(ServiceOptions.named("picky").maxLength(10));
    Target target = near.connect("picky");
    List<Consumer<Service>> ways = List.of(it -> it.receive().refuse("no"), it -> it.receive().close(),
        it -> it.receiveOffer().close(), Service::receive);
    for (Consumer<Service> way : ways) {
      CompletableFuture<Reply> call = target.callAsync(Message.of(new byte[1]));
      way.accept(service);
      eventually("the call has failed", () -> {
        System.gc();
        return call.isDone();
      });
      assertFails(Kind.REFUSED, call::join);
    }
    assertTrue(assertFails(Kind.TIMED_OUT, () -> target.withTimeout(BRIEF).call(new byte[1])).getMessage()
        .contains("picky"));
    assertFails(Kind.ALREADY_EXISTS, () -> near.serve("picky"));
  }

  @Test
  void cancelledReceivesLoseNoMessage() throws Exception {
    Service service = far.serve("ordered");
    Target target = near.connect("ordered");
    assertTrue(service.tryReceive().isEmpty());
    assertFails(Kind.TIMED_OUT, () -> service.withTimeout(BRIEF).receive());
    for (int number = 0; number < 100; number++) {
      CompletableFuture<Request> racing = service.receiveAsync();
      target.send(Message.of(new byte[] {(byte) number}));
      assertEquals(number, (racing.cancel(true) ? service.receive() : racing.get()).bytes()[0]);
    }
    target.flush();
  }

  @Test
  void aGroupGivesEachMembersOutcome() {
    Service willing = far.serve(ServiceOptions.group("crew").allow("others"));
    Service unwilling = near.serve(ServiceOptions.group("crew"));
    Target crew = near.connect("crew");
    Runnable answer = () -> {
      willing.receiveAsync().thenAcceptAsync(request -> request.replyAsync(Message.of(utf8("aye"))));
      unwilling.receiveAsync().thenAccept(request -> request.refuse("nay"));
    };
    answer.run();
    Map<Address, CompletableFuture<Reply>> replies = crew.callAll(Message.of(new byte[0]));
    assertArrayEquals(utf8("aye"), replies.get(willing.address()).join().bytes());
    assertTrue(assertFails(Kind.REFUSED, replies.get(unwilling.address())::join).getMessage().contains("nay"));
    answer.run();
    assertEquals(List.of(false, true), Target.multicast(crew.members(), Message.of(new byte[0])).stream()
        .map(CompletableFuture::isCompletedExceptionally).toList());
    CompletableFuture<Request> heard = willing.receiveAsync();
    unwilling.close();
    crew.sendAll(Message.of(utf8("all"))).get(willing.address()).join();
    assertArrayEquals(utf8("all"), heard.join().bytes());
    ServiceInfo.Member member = new ServiceInfo.Member("n2", far.id(), Optional.of(List.of("others")));
    assertTrue(near.services().contains(new ServiceInfo("crew", near.tenant(), true, List.of(member))));
  }

  @Test
  void aStageThatWouldDeadlockThrows() {
    Service service = far.serve("nested");
    CompletableFuture<Request> never = near.serve(new ServiceOptions()).receiveAsync();
    CompletableFuture<Request> nested = service.receiveAsync().thenApply(first -> never.join());
    near.connect("nested").send(Message.of(new byte[0]));
    // A thread that joins may run the stage itself.
    while (!nested.isDone()) {
      Thread.yield();
    }
    assertInstanceOf(IllegalStateException.class, assertThrows(CompletionException.class, nested::join).getCause());
  }
}
