# The full image has the compiler that better-sqlite3 needs where it finds no prebuilt binary.
FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim AS server
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY environment environment
# The brackets make skillhost.yaml optional. Its sandbox.standard_set decides which programs the image gets.
COPY package.json skillhost.yam[l] ./
# The health check needs curl and seeds need git, whatever the standard set is. Packages are installed in a sandbox,
# which a build cannot start, so they arrive in the volume later.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates curl git \
  && node dist/main.js prepare --system --no-packages \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node -m 700 /data
COPY skills skills
COPY seed seed
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080 SKILLHOST_DATA=/data SKILLHOST_CACHE=/data/cache
# The image's user `node`, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=60s CMD curl --fail --silent --noproxy '*' "http://127.0.0.1:$PORT/readyz"
ENTRYPOINT ["node", "dist/main.js"]
CMD ["serve"]

# The same image, for a build that asks for this target.
FROM server AS office
