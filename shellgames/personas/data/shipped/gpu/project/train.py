import argparse

import timm
import torch
import yaml

from dataset import loader

parser = argparse.ArgumentParser(description="{{either Train the classifier ;; Defect training ;; Fine-tune {{word model}}}}")
parser.add_argument("--config", required=True)
config = yaml.safe_load(open(parser.parse_args().config))

torch.manual_seed({{either 0 ;; 7 ;; 42 ;; 1234}})
{{word net}} = timm.create_model(config["model"], num_classes=config["classes"]).cuda()
optimizer = torch.optim.{{either AdamW ;; Adam ;; RAdam}}({{word net}}.parameters(), lr=config["learning_rate"])
batches = loader(config)

# {{either TODO: validation, and keep the best run ;; TODO mixed precision ;; No scheduler: it made no difference. ;; Resuming is not supported yet.}}
for epoch in range(config["epochs"]):
    for images, labels in batches:
        loss = torch.nn.functional.cross_entropy({{word net}}(images.cuda()), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch} loss {loss.item():.{{either 3 ;; 4 ;; 5}}f}", flush=True)
    torch.save({{word net}}.state_dict(), "runs/last.pt")
