# What a container is, by its image, its name, the words of its commands and its pod's labels. kinds.rs explains each key.
# The first kind that fits decides. An image is matched by the end of its path, and a final `*` matches any rest.
# Flags are written with dashes, also where an engine spells them with underscores.
# docs/discovery.md lists these for users.
kinds:
  - skip: it is a sidecar, which at most repeats the engine's page
    when:
      - &routing_sidecar_by_name { container: [routing-proxy, routing-sidecar, llm-d-routing-sidecar] }
      - &routing_sidecar_by_image { image: [llm-d-routing-sidecar*, llm-d-router-disagg-sidecar*] }
      - container: [istio-proxy, linkerd-proxy, queue-proxy, aibrix-runtime*, gke-gcsfuse-sidecar]
      - { container: [autoscaler], labels: { ray.io/node-type: ["*"] } }
  - skip: it is a router, whose requests its engines count
    when:
      - image: [lmstack-router, vllm-router, sglang-router, sgl-model-gateway, llm-d-inference-scheduler*, llm-d-router*]
      - runs: [vllm-router, sglang-router, sglang_router.launch_router, trtllm-serve disaggregated,
               disagg_proxy_server.py, toy_proxy_server.py, load_balance_proxy_server_example.py]
        without: &servers
          [vllm serve, vllm-omni serve, vllm.entrypoints.openai.api_server, vllm.entrypoints.api_server,
           vllm.entrypoints.cli.main serve, vllm inference_api.py, sglang.launch_server, sglang serve,
           -m huggingfaceserver, dynamo.vllm, dynamo.sglang, dynamo.trtllm]
      - labels: { nvidia.com/dynamo-component-type: [epp, planner] }
      - labels: { app.kubernetes.io/component: [llminferenceservice-router-scheduler] }
  - skip: it is a benchmark client
    when:
      - { runs: [vllm bench, sglang.bench_serving], without: *servers }
  - skip: it is a tokenizer, which runs no model
    when:
      - { runs: [vllm launch render], without: *servers }
      - { runs: [launch render], image: [vllm*], without: *servers }
      - { port_name: [render-http], without: *servers }
  - skip: it is a cache server, which runs no model
    when:
      - { runs: [lmcache_server, lmcache server, lmcache_controller, mooncake_master], without: *servers }
  - skip: it downloads or tunes a model, and serves none
    when:
      - { runs: [download-to-cache, create-model-store], image_folder: [nim], portless: true }
      - { runs: [fine_tuning.py], image: [kaito-base] }

  # Dynamo's frontend is the one place where its requests count once.
  - engine: dynamo
    starts: [dynamo.frontend]
    when:
      - { container: [main], labels: { nvidia.com/dynamo-component-type: [frontend] } }
    port_flags: [--http-port]
    port_variables: [DYN_HTTP_PORT]
    port: 8000
    port_names: [http]
    page_tells_role: true
  # Its workers. Taken for a decode worker, one would count the frontend's requests again.
  - starts: [dynamo.vllm, dynamo.sglang, dynamo.trtllm, dynamo.mocker]
    when:
      - { container: [main], labels: { nvidia.com/dynamo-component-type: [worker, prefill, decode] } }
    follows_when:
      - &headless { surely_runs: [--headless, --api-server-count 0] }
      - &ray_worker
        surely_runs: [ray start, multi-node-serving.sh worker]
        runs: [--address, --ray-address]
        without: *servers
      - &mpi_worker { surely_runs: [sshd -D], without: [mpirun, trtllm-serve, dynamo.trtllm, dynamo.vllm, dynamo.sglang] }
      - later_node: true
        without: &own_api_server
          [--data-parallel-hybrid-lb, --data-parallel-external-lb, --data-parallel-multi-port-external-lb,
           --data-parallel-rank, --data-parallel-start-rank, -dph, -dpe, -dpm, -dpn, -dpr]
      - runs: [--node-rank $((GROVE_PCLQ_POD_INDEX + 1))]
    follows_unless:
      - &ray_head { surely_runs: [--head] }
    port_variables: [DYN_SYSTEM_PORT]
    port: 9090
    port_names: [system]
    page_tells_role: true
  # Ray Serve: each node's agent has the figures of the engines on that node, so no pod is a mere follower.
  - when:
      - { image: [ray-llm], labels: { ray.io/node-type: ["*"] } }
      - { image: [vllm*, sglang], labels: { ray.io/node-type: [worker] }, without: *servers }
    port_flags: [--metrics-export-port]
    port: 8080
    port_names: [metrics]
  # KServe's Hugging Face runtime, which runs vLLM.
  - starts: [-m huggingfaceserver]
    when:
      - image: [huggingfaceserver]
    follows_when:
      - *ray_worker
      - { container: [worker-container], without: *servers }
    follows_unless: [*ray_head]
    port_flags: [--http-port]
    port: 8080
  # NVIDIA NIM, with or without its operator.
  - when:
      - image_folder: [nim]
    pod_labels: { app.kubernetes.io/part-of: [nim-service] }
    follows_when:
      - later_node: true
      - labels: { nim-llm-role: [worker] }
    port_flags: [--port]
    port_variables: [NIM_HTTP_API_PORT, NIM_SERVER_PORT]
    port: 8000
    port_names: [api, http-openai, http]
  # KAITO starts vLLM from a script of its own. Its other runtime, in the folder `tfs`, has no engine's page.
  - starts: [vllm inference_api.py]
    when:
      - { image: [kaito-base], without: [tfs] }
    follows_when: &vllm_followers
      - *headless
      - *ray_worker
      # One script for the whole group, whose conditions cannot be decided.
      - { later_node: true, container_runs: [--headless, multi-node-serving.sh worker, ray start --address] }
      - { later_node: true, runs: [--node-rank], without: *own_api_server }
      - { later_node: true, portless: true, without: *servers }
    follows_unless: &vllm_own_server
      - *ray_head
      - { runs: *own_api_server, without: [--headless, --api-server-count 0] }
    port_flags: [--port]
    port: 5000
    port_names: [http]
  - engine: sglang
    starts: &sglang [sglang.launch_server, sglang serve]
    when:
      - image: [sglang, sglang-serve*]
    pod_labels: { ai.gke.io/inference-server: [sglang], model.aibrix.ai/engine: [sglang] }
    # Further nodes do serve a page, but under tensor and pipeline parallelism its gauges repeat the leader's.
    follows_when:
      - later_node: true
    follows_unless:
      - runs: [--enable-dp-attention]
        without: [--pp-size, --pipeline-parallel-size, --enable-metrics-for-all-schedulers]
      - { runs: *sglang, without: [--node-rank, --nnodes, --config] }
    port_flags: [--port]
    port: 30000
    port_names: [http, metrics]
  - engine: trtllm
    starts: [trtllm-serve]
    when:
      - image: [tensorrt-llm/release]
    follows_when: [*mpi_worker, &portless_follower { later_node: true, portless: true }]
    port_flags: [--port]
    port: 8000
    port_names: [http]
  # Nothing answers on its --prometheus-port.
  - engine: tgi
    starts: [text-generation-launcher]
    when:
      - image: [text-generation-inference, huggingface-text-generation-inference*, pytorch-hf-tgi-serve]
    pod_labels: { ai.gke.io/inference-server: [text-generation-inference, tgi] }
    follows_when: [*portless_follower]
    port_flags: [--port]
    port_variables: [PORT]
    port: 80
    port_names: [http]
  - engine: llamacpp
    starts: [llama-server]
    when:
      - image: [llama.cpp]
    follows_when: [*portless_follower]
    port_flags: [--port]
    port_variables: [LLAMA_ARG_PORT]
    port: 8080
    port_names: [http]
  # With llm-d's model servers, KServe's LLMInferenceService, GKE's images, vLLM-Ascend and vLLM-Omni.
  - engine: vllm
    starts: [vllm serve, vllm-omni serve, vllm.entrypoints.openai.api_server, vllm.entrypoints.api_server,
             vllm.entrypoints.cli.main serve]
    when:
      - image: [vllm, vllm-openai*, vllm-cpu*, vllm-cuda*, vllm-rocm*, vllm-tpu*, vllm-ascend*, vllm-omni*]
      - image: [pytorch-vllm-serve]
      - image: [llm-d, llm-d-cuda*, llm-d-rocm*, llm-d-xpu*, llm-d-cpu*, llm-d-aws*, llm-d-inference-sim]
      - { container: [vllm, modelserver], labels: { llm-d.ai/role: ["*"] } }
      - { container: [main], labels: { app.kubernetes.io/component: [llminferenceservice-workload*] } }
    pod_labels: { ai.gke.io/inference-server: [vllm*], model.aibrix.ai/engine: [vllm] }
    follows_when: *vllm_followers
    follows_unless: *vllm_own_server
    port_flags: [--port]
    port: 8000
    port_names: [http, metrics, vllm, modelserver]
    rank_ports:
      flags: [--data-parallel-multi-port-external-lb, -dpm]
      count_flags: [[--data-parallel-size-local, -dpl], [--data-parallel-size, -dp]]
      other_port_flags: [--data-parallel-supervisor-port, --data-parallel-rpc-port]
      names: [rank, vllm-rank, dp-rank]
    tls_flags: [--ssl-certfile]

# Istio's merged page and Envoy's own; KServe's merged page and Knative's own.
copy_ports: [15020, 15090, 9088, 9091]

# Where a script hides its servers' ports, the declared ones are scraped, except those of these programs.
other_programs:
  proxies: [proxy, router, gateway, nginx, envoy, caddy, socat, litellm]
  clients: [vllm bench, sglang.bench_serving, echo, pip install, curl]
  port_flags: [--port, --http-port, --listen-port]
  port_names: [proxy, router, gateway, nixl, zmq, kv, rpc, dist, nccl, bootstrap, side, ray, ssh, health]

variables:
  LWS_WORKER_INDEX: leaderworkerset.sigs.k8s.io/worker-index
  POD_GROUP_INDEX: stormservice.orchestration.aibrix.ai/pod-group-index
  ROLE_REPLICA_INDEX: stormservice.orchestration.aibrix.ai/role-replica-index
  POD_INDEX: apps.kubernetes.io/pod-index

nodes:
  rank_flags: [--node-rank]
  group_index_labels: [leaderworkerset.sigs.k8s.io/worker-index, stormservice.orchestration.aibrix.ai/pod-group-index]
  ordinal_labels: [apps.kubernetes.io/pod-index, batch.kubernetes.io/job-completion-index]

# Of llm-d and KServe, AIBrix, Kthena and KAITO.
role_labels: [llm-d.ai/role, role-name, modelserving.volcano.sh/role, kaito.sh/inference-role]
general_label_endings: [role, component]

# The command line comes first, then labels and sidecars. Where none of these holds, the page decides.
roles:
  - role: prefill
    when:
      - surely_runs: &prefill [kv_role kv_producer, --disaggregation-mode prefill, --server-role context]
        without: &decode [kv_role kv_consumer, --disaggregation-mode decode, --server-role generation]
    unless:
      # These connectors keep the cache for the same server, whatever their `kv_role`.
      - &only_offloads
        runs: [OffloadingConnector, SimpleCPUOffloadConnector, CPUOffloadingConnector, LMCacheMPConnector,
               FlexKVConnectorV1]
        without: &transfer_connectors
          [NixlConnector, NixlPushConnector, MooncakeConnector, MooncakeConnectorV1, MooncakeLayerwiseConnector,
           MoRIIOConnector, P2pNcclConnector, PyNcclConnector, LLMDataDistCMgrConnector, TPUConnector]
      # Whole servers fill a shared cache as producers too, so with these connectors it takes a second sign.
      - &cache_store
        runs: [LMCacheConnector, LMCacheConnectorV1, LMCacheConnectorV1Dynamic, LMCacheAscendConnector,
               MooncakeStoreConnector, MooncakeConnectorStoreV1, AscendStoreConnector, SharedStorageConnector,
               ExampleConnector, HF3FSKVConnector, UCMConnector]
        without: *transfer_connectors
        unless:
          - variables: { LMCACHE_ENABLE_PD: ["true", "1"], LMCACHE_ENABLE_NIXL: ["true", "1"] }
          - variables: { LMCACHE_PD_ROLE: [sender, receiver], LMCACHE_NIXL_ROLE: [sender, receiver] }
          # As in the examples of disaggregation that vLLM and LMCache publish.
          - runs: [lmcache_rpc_port producer1, lmcache_rpc_port consumer1, skip_last_n_tokens]
          - { named: [prefill], unless: [{ named: [decode, chunked-prefill] }] }
          - { named: [decode], runs: *decode }
          - { role_label: [decode], runs: *decode }
          - { beside: &routing_sidecar [*routing_sidecar_by_name, *routing_sidecar_by_image], runs: *decode }
  - role: decode
    when:
      - { surely_runs: *decode, without: *prefill }
    unless: [*only_offloads, *cache_store]
  - role: encode
    when:
      - { surely_runs: [ec_role ec_producer, --encoder-only, --server-role mm_encoder] }
  - role: prefill
    when:
      - role_label: [prefill, encode-prefill]
  - role: encode
    when:
      - role_label: [encode]
  # Whole servers are labelled `decode` too, so it takes two of the label, the sidecar and a transfer connector.
  - role: decode
    when:
      - { role_label: [decode], runs: *transfer_connectors }
      - { role_label: [decode], beside: *routing_sidecar }
      - { runs: *transfer_connectors, beside: *routing_sidecar }
    unless:
      - &both_roles { role_label: [both, prefill-decode, encode-prefill-decode] }
  # Any other label, or a name, counts only together with a connector.
  - role: prefill
    when:
      - { general_label: [prefill, prefiller], runs: [kv_connector] }
      - { named: [prefill], runs: *transfer_connectors, unless: [{ named: [decode, chunked-prefill] }] }
    unless: [*only_offloads, *both_roles, { general_label: [decode, decoder] }, { role_label: [decode] }]
  - role: decode
    when:
      - { general_label: [decode, decoder], runs: [kv_connector] }
    unless: [*only_offloads, { role_label: ["*"] }]

# A server with such a connector may be a prefill worker. If it has no role, its answers decide, even where its page
# has none of the connector's families.
sending_connector:
  - runs: [--kv-transfer-config, kv_connector]
    unless:
      - *only_offloads
      - { runs: [kv_role kv_consumer], without: [kv_producer, kv_both] }
