/* Puts the code that a plain `run` never calls side by side. The kernel maps a program in pieces of 64 kB or more,
   so unused code that is strewn among the used would count as the process's memory. */
SECTIONS {
  .text.rarely_used : {
    /* The store */
    *(.text.*redb* .text.*postcard* .text.*genai_bridge5store* .text.*genai_bridge..store*)
    /* Discovery */
    *(.text.*kube* .text.*k8s_openapi* .text.*jsonpath* .text.*json_patch* .text.*pest* .text.*regex* .text.*aho_corasick*)
    *(.text.*serde_value* .text.*hyper_timeout* .text.*9discovery4pods* .text.*9discovery7sources* .text.*discovery..pods*)
    /* Other commands, and help */
    *(.text.*ratatui* .text.*crossterm* .text.*kasuari* .text.*comfy_table* .text.*clap_complete* .text.*annotate_snippets*)
    *(.text.*genai_bridge3top* .text.*genai_bridge..top* .text.*genai_bridge4demo* .text.*genai_bridge..demo* .text.*tonic*)
    /* The receiver, and JSON */
    *(.text.*genai_bridge7receive* .text.*genai_bridge..receive* .text.*2h26server* .text.*h2..server* .text.*opentelemetry_proto*serde*)
    /* Diagnostics */
    *(.text.*fmt..Debug* .text.*5Debug3fmt* .text.*error..Error* .text.*gimli* .text.*rustc_demangle* .text.*miniz* .text.*strsim*)
    *(.text.*3cli7inspect* .text.*3cli9translate* .text.*3cli5check* .text.*3cli5pages* .text.*3cli5table* .text.*glob*)
    /* TLS, zstd and other encodings */
    *(.text.*rustls* .text.*webpki* .text.*aws_lc* .text.*ZSTD* .text.*HUF* .text.*FSE* .text.*encoding_rs*)
    *aws_lc*:*(.text .text.*)
    *zstd_sys*:*(.text .text.*)
  }
} INSERT AFTER .text;
