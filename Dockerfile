# `xfam install` builds the same image with no Docker. This file is for those who must build their own.
# tools/check-image.sh runs these very steps, so keep to FROM, WORKDIR, COPY, RUN, ENV, USER, EXPOSE, ENTRYPOINT and CMD.
FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json LICENSE tsconfig.json tsconfig.build.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY apis apis
COPY cmd cmd
COPY pkg pkg
COPY tools/release tools/release
RUN npm run build && node tools/release/unpack-image.ts image

FROM node:26-slim
WORKDIR /
COPY --from=build /app/image/. ./
WORKDIR /app
# The cache is all that xfam writes. Mount a volume there; without one, packages are held in memory.
ENV NODE_ENV=production XFAM_CACHE_DIR=/cache/xfam
# Has glibc give large buffers back at once, as they count against the memory limit.
ENV MALLOC_MMAP_THRESHOLD_=131072
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["node", "/app/dist/cmd/xfam.js"]
CMD ["run"]
