import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import com.alibaba.fastjson2.JSON;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Folds each record at once, and scores the rows in batches. */
final class ScoringProcessor implements Processor<byte[], byte[], byte[], byte[]> {
  private static final long COOLDOWN_MS = Duration.ofDays(14).toMillis();
  private static final AtomicLong STARTED_MS = new AtomicLong();

  private record Pending(byte[] key, CallRecord call) {}

  private final Job job;
  private final OrtSession model;
  private final PrintStream checkedScores;
  private final int width;
  private final FloatBuffer rows;
  private final List<Pending> pending = new ArrayList<>();
  private ProcessorContext<byte[], byte[]> context;
  private Subscriber subscriber;
  private KeyValueStore<byte[], byte[]> alerted;
  private long nextCommitMs;

  ScoringProcessor(Job job, OrtSession model, PrintStream checkedScores) {
    this.job = job;
    this.model = model;
    this.checkedScores = checkedScores;
    width = Features.COUNT + job.profiles[0].length;
    // onnxruntime reads a direct buffer in place.
    rows = ByteBuffer.allocateDirect(4 * width * job.batch).order(ByteOrder.nativeOrder()).asFloatBuffer();
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    subscriber =
        new Subscriber(context.getStateStore("current"), context.getStateStore("days"), context.getStateStore("spill"));
    alerted = context.getStateStore("alerted");
    STARTED_MS.compareAndSet(0, System.currentTimeMillis());
    nextCommitMs = STARTED_MS.get() + (long) (job.warm_up_s * 1000);
    context.schedule(Duration.ofMillis(job.batch_wait_ms), PunctuationType.WALL_CLOCK_TIME, this::tick);
  }

  /** Commits are asked for here so that the first one ends the warm-up, which a fixed interval would prolong. */
  private void tick(long nowMs) {
    score();
    while (nowMs >= nextCommitMs) {
      context.commit();
      nextCommitMs += (long) (job.commit_s * 1000);
    }
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    CallRecord call = JSON.parseObject(record.value(), CallRecord.class);
    ByteBuffer value = subscriber.apply(record.key(), call);
    if (value == null) return;
    Features.write(value, rows);
    for (Float column : job.profiles[value.getInt(Subscriber.PROFILE)]) rows.put(column == null ? Float.NaN : column);
    pending.add(new Pending(record.key(), call));
    if (pending.size() == job.batch) score();
  }

  private void score() {
    if (pending.isEmpty()) return;
    long[] shape = {pending.size(), width};
    try (OnnxTensor input = OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), rows.flip(), shape);
        OrtSession.Result result = model.run(Map.of("features", input), Set.of("probability"))) {
      FloatBuffer scores = ((OnnxTensor) result.get(0)).getFloatBuffer();
      for (Pending one : pending) {
        float score = scores.get();
        if (one.call.event_id.compareTo(job.checked_before) < 0) checkedScores.println(one.call.event_id + " " + score);
        if (score >= job.threshold) alert(one.key, one.call, score);
      }
    } catch (OrtException error) {
      throw new IllegalStateException(error);
    }
    checkedScores.flush();
    rows.clear();
    pending.clear();
  }

  private void alert(byte[] key, CallRecord call, float score) {
    long timeMs = call.time.toEpochMilli();
    byte[] last = alerted.get(key);
    if (last != null && timeMs < ByteBuffer.wrap(last).getLong() + COOLDOWN_MS) return;
    alerted.put(key, ByteBuffer.allocate(8).putLong(timeMs).array());
    var message =
        Map.of("subscriber_id", call.subscriber_id, "time", call.time, "churn_probability", score, "trigger", "event");
    context.forward(new Record<>(key, JSON.toJSONBytes(message), context.currentSystemTimeMs()));
  }
}
