data: /data/defects
model: {{word model}}
classes: {{either 5 ;; 7 ;; 9 ;; 12}}
batch_size: {{either 256 ;; 384 ;; 512}}
workers: 4
epochs: {{either 300 ;; 400 ;; 600}}
learning_rate: {{either 0.0003 ;; 0.0004 ;; 0.001}}
