# Serves an exported model with fffner-runtime. docs/how-to/deploy.md shows how to build and run it.
FROM python:3.11-slim

WORKDIR /app
COPY fffner source/fffner
COPY runtime source/runtime
RUN pip install --no-cache-dir ./source/runtime && rm -r source

# The hub's cache must lie where this user can write.
USER nobody
ENV HF_HOME=/tmp/huggingface
EXPOSE 8000
ENTRYPOINT ["fffner", "host", "--host", "0.0.0.0"]
# A model mounted at /app/model. Name another after the image, such as hf://ORG/NAME.
CMD ["model"]
