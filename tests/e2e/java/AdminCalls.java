// Makes the admin calls of a Kafka UI. It prints results that must be the same with and without the
// proxy, and on separate lines the broker addresses that it received.
// Usage: AdminCalls BOOTSTRAP TOPIC GROUP SCRATCH_TOPIC

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeSet;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaFilter;

public final class AdminCalls {
    private AdminCalls() {}

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
            describeCluster(admin);
            describeTopic(admin, args[1]);
            alterGroup(admin, args[2], new TopicPartition(args[1], 0));
            createAlterAndDeleteTopic(admin, args[3]);
        }
    }

    private static void describeCluster(Admin admin) throws ExecutionException, InterruptedException {
        var cluster = admin.describeCluster();
        printResult("cluster", cluster.clusterId().get());
        var nodeIds = new TreeSet<Integer>();
        for (Node node : cluster.nodes().get()) {
            printAddress(node);
            nodeIds.add(node.id());
            var broker = new ConfigResource(ConfigResource.Type.BROKER, node.idString());
            var config = admin.describeConfigs(List.of(broker)).all().get().get(broker);
            printResult("node.id", config.get("node.id").value());
        }
        printResult("log dirs", new TreeSet<>(admin.describeLogDirs(nodeIds).allDescriptions().get().keySet()));
        printResult("quorum leader", admin.describeMetadataQuorum().quorumInfo().get().leaderId());
        var features = admin.describeFeatures().featureMetadata().get().finalizedFeatures();
        features.forEach((name, range) -> printResult(name, range.maxVersionLevel()));
        printResult("quotas", admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get());
        printResult("reassignments", admin.listPartitionReassignments().reassignments().get());
        printResult("transactions", admin.listTransactions().all().get().size());
    }

    private static void describeTopic(Admin admin, String topic)
            throws ExecutionException, InterruptedException {
        printResult("listed", admin.listTopics().names().get().contains(topic));
        var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
        for (var partitionInfo : description.partitions()) {
            partitionInfo.replicas().forEach(AdminCalls::printAddress);
            var partition = new TopicPartition(topic, partitionInfo.partition());
            var endOffsets = admin.listOffsets(Map.of(partition, OffsetSpec.latest()));
            printResult(partition + " leader", partitionInfo.leader().id());
            printResult(partition + " end", endOffsets.partitionResult(partition).get().offset());
            var producers = admin.describeProducers(List.of(partition)).partitionResult(partition);
            printResult(partition + " producers", producers.get().activeProducers().size());
        }
    }

    private static void alterGroup(Admin admin, String group, TopicPartition partition)
            throws ExecutionException, InterruptedException {
        admin.alterConsumerGroupOffsets(group, Map.of(partition, new OffsetAndMetadata(1))).all().get();
        var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        printResult("group offset", offsets.get(partition).offset());
        var groups = admin.listGroups().all().get();
        printResult("group listed", groups.stream().anyMatch(listing -> listing.groupId().equals(group)));
        var description = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
        printAddress(description.coordinator());
        printResult("group state", description.groupState());
        admin.deleteConsumerGroups(List.of(group)).all().get();
    }

    private static void createAlterAndDeleteTopic(Admin admin, String topic)
            throws ExecutionException, InterruptedException {
        var created = admin.createTopics(List.of(new NewTopic(topic, Optional.of(1), Optional.empty())));
        printResult("replication", created.replicationFactor(topic).get());
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(2))).all().get();
        var retention = new AlterConfigOp(new ConfigEntry("retention.ms", "60000"), AlterConfigOp.OpType.SET);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(retention))).all().get();
        admin.deleteTopics(List.of(topic)).all().get();
    }

    private static void printAddress(Node node) {
        printResult("address " + node.id(), node.host() + ":" + node.port());
    }

    private static void printResult(String label, Object value) {
        System.out.println("result " + label + " = " + value);
    }
}
