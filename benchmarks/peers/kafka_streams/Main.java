import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtSession;
import com.alibaba.fastjson2.JSON;
import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** A Kafka Streams application with its state in RocksDB and changelogs. At least once. */
public final class Main {
  public static void main(String[] arguments) throws Exception {
    Job job = JSON.parseObject(Files.readAllBytes(Path.of(arguments[0])), Job.class);
    var options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(1); // each stream thread scores its own batches
    OrtSession model = OrtEnvironment.getEnvironment().createSession(job.model, options);
    var checkedScores = new PrintStream(new BufferedOutputStream(new FileOutputStream(job.scores_file)));

    var bytes = Serdes.ByteArray();
    Topology topology =
        new Topology()
            .addSource("records", bytes.deserializer(), bytes.deserializer(), job.topic)
            .addProcessor("score", () -> new ScoringProcessor(job, model, checkedScores), "records")
            .addSink("alerts", job.alerts_topic, bytes.serializer(), bytes.serializer(), "score");
    for (String name : List.of("current", "days", "spill", "alerted")) {
      var store = Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(name), bytes, bytes);
      // A ring of days is written once a day, so caching it would only push other entries out.
      topology.addStateStore(job.cache_mb > 0 && !name.equals("days") ? store.withCachingEnabled() : store, "score");
    }

    var streams = new KafkaStreams(topology, properties(job));
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.RUNNING) System.out.println("peer ready");
          if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
        });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static Properties properties(Job job) {
    var properties = new Properties();
    properties.put("application.id", job.group);
    properties.put("bootstrap.servers", job.broker);
    properties.put("state.dir", job.state);
    properties.put("processing.guarantee", "at_least_once");
    properties.put("num.stream.threads", job.threads);
    properties.put("statestore.cache.max.bytes", (long) job.cache_mb << 20);
    properties.put("commit.interval.ms", 3_600_000); // ScoringProcessor asks for the commits
    properties.put("poll.ms", job.batch_wait_ms);
    properties.put("rocksdb.config.setter", RocksTuning.class);
    // A partition that is paused for a full buffer is fetched again later, so the buffer is larger than a poll.
    properties.put("buffered.records.per.partition", 20_000);
    properties.put("consumer.max.poll.records", 4000);
    properties.put("consumer.receive.buffer.bytes", 1 << 20);
    properties.put("producer.send.buffer.bytes", 1 << 20);
    properties.put("producer.batch.size", 512 << 10);
    properties.put("producer.buffer.memory", 128 << 20);
    properties.put("producer.linger.ms", 10);
    // The broker shares this machine's cores, so it is kept from compacting changelogs during a run.
    properties.put("topic.min.compaction.lag.ms", "3600000");
    return properties;
  }

  /** One block cache for all stores, larger memtables, and compression for the rings alone: ids don't shrink. */
  public static final class RocksTuning implements RocksDBConfigSetter {
    private static final Cache BLOCKS = new LRUCache(2L << 30);

    @Override
    public void setConfig(String store, Options options, Map<String, Object> configs) {
      options.setTableFormatConfig(((BlockBasedTableConfig) options.tableFormatConfig()).setBlockCache(BLOCKS));
      options.setWriteBufferSize(64L << 20);
      options.setCompressionType(store.equals("days") ? CompressionType.LZ4_COMPRESSION : CompressionType.NO_COMPRESSION);
    }

    @Override
    public void close(String store, Options options) {}
  }
}
