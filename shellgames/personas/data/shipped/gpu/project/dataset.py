"""{{either Images are stored as JPEG bytes in parquet shards. ;; Loads the shards that the file server exports. ;; One row for each labelled crop. ;; Everything fits in RAM, so it is read once.}}"""

import glob
import io

import pandas as pd
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

{{word transform}} = transforms.Compose([
    transforms.RandomResizedCrop({{either 192 ;; 224 ;; 256}}, scale=({{either 0.5 ;; 0.6 ;; 0.7}}, 1.0)),
    transforms.{{either RandomHorizontalFlip() ;; RandomVerticalFlip() ;; RandomRotation(15)}},
    transforms.ToTensor(),
])


class {{word dataset}}(Dataset):
    def __init__(self, folder, split):
        self.rows = pd.concat(map(pd.read_parquet, sorted(glob.glob(f"{folder}/{split}-*.parquet"))))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows.iloc[index]
        return {{word transform}}(Image.open(io.BytesIO(row.image)).convert("RGB")), int(row.label)


def loader(config, split="train"):
    data = {{word dataset}}(config["data"], split)
    return DataLoader(data, config["batch_size"], shuffle=True, num_workers=config["workers"])
