# The command line as an image. In the unpacked Linux archive, which holds this file:
#
#   docker build --tag backlog-scaler .
#
# A worker's image then takes `guard` from it:
#
#   COPY --from=backlog-scaler /backlog-scaler /usr/local/bin/
#
# By itself it ticks as a task, with its configuration in CONFIG. The base has the certificate authorities for that.
FROM gcr.io/distroless/static-debian12:nonroot
COPY backlog-scaler rds-authorities.pem THIRD-PARTY-NOTICES LICENSE-APACHE LICENSE-MIT /
ENTRYPOINT ["/backlog-scaler"]
CMD ["run", "--loop"]
