# The sandbox image. images.py gives both values, since it also needs them to build with no registry.
ARG BASE
FROM $BASE
ARG PACKAGES
RUN apt-get update && apt-get install -y --no-install-recommends $PACKAGES && apt-get clean
