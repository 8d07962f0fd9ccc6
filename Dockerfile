# Both stages are Debian 13, so the binary finds the C library that it was linked against.
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# The C library and CA certificates, without a shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/release/genai-bridge /usr/local/bin/genai-bridge
COPY LICENSE /usr/share/doc/genai-bridge/LICENSE
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/genai-bridge"]
CMD ["--help"]
