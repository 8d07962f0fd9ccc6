//! Roles from a pod's command line, labels and sidecars.

use serde_json::{Value, json};

use super::{ApiPod, Finding, Pod, VLLM, check, container, labelled, outcome, running, vllm, with_variable};

fn connector(name: &str, role: &str) -> String {
    format!(r#"vllm serve m --kv-transfer-config '{{"kv_connector": "{name}", "kv_role":"{role}"}}'"#)
}

fn sidecar() -> Value {
    container("routing-proxy", "own", "", &[("", 8100)])
}

#[test]
fn the_command_line_gives_a_role_however_it_is_written() {
    let role = |script: &str, expected| check(json!({}), &[vllm(script)], expected);
    role(&connector("NixlConnector", "kv_producer"), ":8000 prefill");
    role(&connector("P2pNcclConnector", "kv_consumer"), ":8000 decode");
    role(&connector("NixlConnector", "kv_both"), ":8000");
    role(r#"eval "vllm serve m --kv_transfer_config='{\"kv_role\":\"kv_producer\"}'""#, ":8000 prefill");
    role("vllm serve m --kv-transfer-config.kv_role=kv_consumer", ":8000 decode");
    role("vllm serve m --kv-transfer-config '{\n  \"kv_role\" : \"kv_producer\"\n}'", ":8000 prefill");
    role("export SIDE=kv_producer\nvllm serve m --kv-transfer-config.kv_role $SIDE", ":8000 prefill");
    role(r#"vllm serve m --ec-transfer-config '{"ec_role":"ec_producer"}'"#, ":8000 encode");
    role(r#"vllm serve m --ec-transfer-config '{"ec_role":"ec_consumer"}'"#, ":8000");
    role("sglang serve --port 8000 --disaggregation-mode=prefill", ":8000 prefill");
    role("trtllm-serve m --server_role GENERATION", ":8000 decode");
    role("vllm serve m\n# --kv-transfer-config.kv_role kv_producer", ":8000");

    let config = r#"{"kv_connector":"NixlConnector","kv_role":"kv_producer"}"#;
    let by_arguments = json!({ "name": "c", "image": VLLM, "args": ["--kv-transfer-config", "$(CONFIG)"] });
    check(json!({}), &[with_variable(by_arguments, "CONFIG", config)], ":8000 prefill");
}

#[test]
fn a_script_for_both_roles_gives_the_role_of_the_branch_that_runs() {
    let prefill = connector("NixlConnector", "kv_producer");
    let decode = connector("NixlConnector", "kv_consumer");
    let engine = vllm(&format!("if [[ \"$SIDE\" == \"p\" ]]; then {prefill}; else {decode}; fi"));
    check(json!({}), &[with_variable(engine.clone(), "SIDE", "p")], ":8000 prefill");
    check(json!({}), &[with_variable(engine.clone(), "SIDE", "d")], ":8000 decode");
    check(json!({}), std::slice::from_ref(&engine), ":8000");
    check(labelled("role-name", "prefill"), &[engine], ":8000 prefill");

    let mut by_default = vllm("vllm serve m --kv-transfer-config.kv_role ${SIDE:-kv_producer}");
    check(json!({}), std::slice::from_ref(&by_default), ":8000 prefill");
    by_default["envFrom"] = json!([{ "configMapRef": { "name": "settings" } }]);
    check(json!({}), &[by_default], ":8000");
}

#[test]
fn a_decode_label_needs_a_second_sign() {
    for key in ["llm-d.ai/role", "role-name", "modelserving.volcano.sh/role", "kaito.sh/inference-role"] {
        check(labelled(key, "Prefill"), &[vllm("vllm serve m")], ":8000 prefill");
        check(labelled(key, "decode"), &[vllm("vllm serve m")], ":8000");
        check(labelled(key, "decode"), &[vllm(&connector("NixlConnector", "kv_both"))], ":8000 decode");
        check(labelled(key, "decode"), &[vllm("vllm serve m"), sidecar()], ":8000 decode");
    }
    check(labelled("role-name", "worker"), &[vllm("vllm serve m")], ":8000");
    check(json!({}), &[vllm("vllm serve m"), sidecar()], ":8000");
    let transferring = [vllm(&connector("NixlConnector", "kv_both")), sidecar()];
    check(json!({}), &transferring, ":8000 decode");
    check(labelled("llm-d.ai/role", "both"), &transferring, ":8000");

    let beside_init_container = |restart_policy: &str| {
        let mut init = sidecar();
        init["restartPolicy"] = json!(restart_policy);
        let spec = json!({ "containers": [vllm("")], "initContainers": [init] });
        outcome(labelled("llm-d.ai/role", "decode"), spec, running())
    };
    assert_eq!(beside_init_container("Always"), ":8000 decode");
    assert_eq!(beside_init_container(""), ":8000");
}

#[test]
fn offloading_is_not_disaggregation() {
    let decode = || labelled("llm-d.ai/role", "decode");
    check(decode(), &[vllm(&connector("OffloadingConnector", "kv_both"))], ":8000");
    check(decode(), &[vllm(&connector("LMCacheConnectorV1", "kv_both"))], ":8000");
    check(json!({}), &[vllm(&connector("OffloadingConnector", "kv_producer"))], ":8000");
    let both = r#"vllm serve m --kv-transfer-config '{"kv_connector":"MultiConnector","kv_role":"kv_both","connectors":
        [{"kv_connector":"NixlConnector","kv_role":"kv_producer"},{"kv_connector":"OffloadingConnector"}]}'"#;
    check(json!({}), &[vllm(both)], ":8000 prefill");
}

#[test]
fn the_annotation_comes_before_the_command_line_and_that_before_labels() {
    let consumer = [vllm(&connector("NixlConnector", "kv_consumer"))];
    check(labelled("role-name", "prefill"), &consumer, ":8000 decode");
    check(super::annotated("role", "None"), &consumer, ":8000 none");
}

#[test]
fn each_server_of_one_container_has_its_own_role() {
    let prefill = connector("NixlConnector", "kv_producer");
    let decode = connector("NixlConnector", "kv_consumer");
    let script = format!("GPU=0 {prefill} --port 8100 > log 2>&1 &\nGPU=1 {decode} --port 8200 &\nwait");
    check(json!({}), &[container("c", VLLM, &script, &[])], ":8100 prefill, :8200 decode");
}

#[test]
fn a_cache_store_gives_a_role_only_with_a_second_sign() {
    for store in ["LMCacheConnectorV1", "MooncakeStoreConnector"] {
        let producer = || vllm(&connector(store, "kv_producer"));
        let consumer = || vllm(&connector(store, "kv_consumer"));
        check(json!({}), &[producer()], ":8000");
        check(json!({}), &[consumer()], ":8000");
        check(json!({ "name": "chat-prefill-0" }), &[producer()], ":8000 prefill");
        check(json!({ "name": "chat-decode-0" }), &[consumer()], ":8000 decode");
        check(labelled("role", "prefill"), &[producer()], ":8000 prefill");
        check(labelled("llm-d.ai/role", "decode"), &[producer()], ":8000");
        check(json!({}), &[with_variable(producer(), "LMCACHE_ENABLE_PD", "True")], ":8000 prefill");
    }
}

#[test]
fn a_general_label_or_a_name_needs_a_connector() {
    let with = |name| [vllm(&connector(name, "kv_both"))];
    for key in ["role", "ome.io/component", "rolebasedgroup.workloads.x-k8s.io/role"] {
        check(labelled(key, "prefill"), &with("LMCacheConnectorV1"), ":8000 prefill");
        check(labelled(key, "decode"), &with("NixlConnector"), ":8000 decode");
        check(labelled(key, "prefill"), &with("OffloadingConnector"), ":8000");
        check(labelled(key, "prefill"), &[vllm("vllm serve m")], ":8000");
    }
    let named = |name: &str| json!({ "name": name });
    check(named("chat-prefill-0"), &with("NixlConnector"), ":8000 prefill");
    check(named("chat-prefill-0"), &with("LMCacheConnectorV1"), ":8000");
    check(named("prefill-decode-0"), &with("NixlConnector"), ":8000");
    check(named("chunked-prefill-0"), &with("NixlConnector"), ":8000");
}

#[test]
fn a_role_may_be_chosen_by_case_or_by_a_test_in_a_list() {
    let serve = "vllm serve m --kv-transfer-config.kv_role";
    for script in [
        format!("case $SIDE in\n p) R=kv_producer;;\n d) R=kv_consumer;;\nesac\n{serve} $R"),
        format!("case \"$SIDE\" in x|p*) {serve} kv_producer ;; *) {serve} kv_consumer ;; esac"),
        format!("R=kv_consumer\n[ \"$SIDE\" = p ] && R=kv_producer\n{serve} $R"),
        format!("[[ $SIDE == p ]] && R=kv_producer || R=kv_consumer\n{serve} $R"),
        format!("R=kv_consumer; test $SIDE = d || {{ R=kv_producer; }}; {serve} $R"),
        "A='kv_role kv_consumer'; [ $SIDE = p ] && A='kv_role kv_producer'; vllm serve m $A".to_owned(),
    ] {
        check(json!({}), &[with_variable(vllm(&script), "SIDE", "p")], ":8000 prefill");
        check(json!({}), &[with_variable(vllm(&script), "SIDE", "d")], ":8000 decode");
        check(json!({}), &[vllm(&script)], ":8000");
    }
    let early = vllm(&format!("[ $SIDE = p ] && exec {serve} kv_producer\nexec {serve} kv_consumer"));
    check(json!({}), &[with_variable(early, "SIDE", "p")], ":8000 prefill");
}

#[test]
fn a_here_document_gives_a_role_if_the_server_reads_it() {
    let document = "<<EOF\n{\n \"kv_role\": \"kv_producer\"\n}\nEOF\n";
    let role = |script: String, expected| check(json!({}), &[vllm(&script)], expected);
    role(format!("KV=$(cat {document})\nvllm serve m --kv-transfer-config \"$KV\""), ":8000 prefill");
    role(format!("read -r -d '' KV {document}vllm serve m --kv-transfer-config \"$KV\""), ":8000 prefill");
    role(format!("cat > /kv {document}vllm serve m --kv-transfer-config \"$(cat /kv)\""), ":8000 prefill");
    role(format!("cat > /kv {document}vllm serve m"), ":8000");
}

#[test]
fn the_profile_tells_of_a_connector_that_can_send() {
    let can_send = |script: &str| {
        let pod = json!({ "metadata": {}, "spec": { "containers": [vllm(script)] }, "status": running() });
        let pod: ApiPod = serde_json::from_value(pod).unwrap();
        let findings = Pod::from(pod).findings(&[]);
        let [Finding::Target(target, _)] = &findings[..] else { panic!("`{script}` is not one target") };
        target.identity.profile.has_sending_connector
    };
    assert!(can_send(&connector("NixlConnector", "kv_both")));
    assert!(can_send(&connector("LMCacheConnectorV1", "kv_producer")));
    assert!(can_send(&connector("LMCacheConnectorV1", "kv_both")));
    assert!(can_send("vllm serve m --kv-transfer-config \"$FROM_A_SECRET\""));
    assert!(!can_send(&connector("LMCacheConnectorV1", "kv_consumer")));
    assert!(!can_send(&connector("OffloadingConnector", "kv_both")));
    assert!(!can_send("vllm serve m"));
}
