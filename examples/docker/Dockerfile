# `kimi serve` on the CPU. From the repository's root:
#
#   docker build -f examples/docker/Dockerfile -t kimi .
#   docker run -p 127.0.0.1:8000:8000 kimi                                     # the demo model
#   docker run -p 127.0.0.1:8000:8000 -v /models/Kimi-K2.5:/model:ro kimi /model
#   docker run -p 127.0.0.1:8000:8000 -v ~/.cache/huggingface/hub:/hub:ro -e HF_HUB_CACHE=/hub \
#     kimi OWNER/NAME                                                          # a pulled model
#
# Add --api-key-file before you publish the port to other machines. To take videos, add ffmpeg to
# the packages that the second stage installs.

FROM debian:12-slim AS build
WORKDIR /source
COPY cmake/install-packages.sh cmake/
RUN sh cmake/install-packages.sh build package
COPY . .
RUN make packages KIMI_MPI=OFF

FROM debian:12-slim
COPY --from=build /source/build/release/packages/libkimi_*.deb /tmp/
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/libkimi_*.deb && \
    rm -r /tmp/libkimi_*.deb /var/lib/apt/lists/*
USER nobody
EXPOSE 8000
ENTRYPOINT ["kimi", "serve", "--host", "0.0.0.0"]
