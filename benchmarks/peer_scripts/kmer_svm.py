"""The usual Python recipe for a linear SVM on k-mers. Usage: kmer_svm.py THREADS TRAINING TEST"""

import sys

from Bio import SeqIO
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from xopen import xopen

threads, *paths = sys.argv[1:]
training, test = (list(SeqIO.parse(xopen(path), "fasta")) for path in paths)
labels = [record.description.rpartition("class=")[2] for record in training]

# The contiguous k-mers that `train --auto` tries: 1, 4 and 8.
counter = TfidfVectorizer(
    analyzer=lambda bases: [bases[i : i + k] for k in (1, 4, 8) for i in range(len(bases) - k + 1)],
    sublinear_tf=True,
)
search = GridSearchCV(LinearSVC(random_state=0), {"C": [0.01, 0.1, 1, 10]}, n_jobs=int(threads))
search.fit(counter.fit_transform(str(record.seq) for record in training), labels)
calls = search.predict(counter.transform(str(record.seq) for record in test))
for record, label in zip(test, calls, strict=True):
    print(record.id, label, sep="\t")
