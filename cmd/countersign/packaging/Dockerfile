# From the repository's root: docker build -f cmd/countersign/packaging/Dockerfile -t countersign .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make build

# Stdio servers need their own runtimes: build on this image, or reach them over HTTP.
FROM debian:stable-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/* \
	&& useradd --uid 10001 --create-home countersign && install -d -m 700 -o countersign /data
COPY --from=build /src/bin/countersign /usr/local/bin/
USER 10001
ENV COUNTERSIGN_DATA=/data COUNTERSIGN_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["countersign"]
CMD ["serve"]
