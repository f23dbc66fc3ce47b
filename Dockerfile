# tools/check-image.sh runs these very steps, so keep to FROM, WORKDIR, COPY, RUN, ENV, USER, EXPOSE, ENTRYPOINT and CMD.
FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json tsconfig.build.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY apis apis
COPY cmd cmd
COPY pkg pkg
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
# The base image has no CA store. xfam has Node's own, but credential helpers that are mounted in read the system's.
RUN mkdir certs && node -p "tls.rootCertificates.join(os.EOL)" > certs/ca-certificates.crt

FROM node:26-slim
WORKDIR /etc/ssl
COPY --from=build /app/certs certs
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json LICENSE ./
# The cache is all that xfam writes. Mount a volume there; without one, packages are held in memory.
ENV NODE_ENV=production XFAM_CACHE_DIR=/cache/xfam
# Has glibc give large buffers back at once, as they count against the memory limit.
ENV MALLOC_MMAP_THRESHOLD_=131072
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["node", "/app/dist/cmd/xfam.js"]
CMD ["run"]
