data {
  int N, V, D, K;
  array[N] int word, document;
  vector[K] topic_prior;
  vector[V] word_prior;
}
parameters {
  array[D] simplex[K] topics;
  array[K] simplex[V] words;
}
model {
  for (d in 1:D) topics[d] ~ dirichlet(topic_prior);
  for (k in 1:K) words[k] ~ dirichlet(word_prior);
  for (n in 1:N) {
    array[K] real terms;
    for (k in 1:K) terms[k] = log(topics[document[n], k]) + log(words[k, word[n]]);
    target += log_sum_exp(terms);
  }
}
