<!doctype html>
<html lang="{{either en ;; en-GB}}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title><?= e($title) ?> {{either - ;; | ;; &middot;}} {{company}}</title>
<link rel="stylesheet" href="/assets/site.css?v={{word minor}}">
</head>
<body>
<header class="{{word bar}}">
  <a href="/"><img src="/assets/logo.svg" alt="{{company}}"></a>
  <nav><a href="/login">{{either Sign in ;; Log in ;; Account}}</a> <a href="/cart">{{word basket}}</a></nav>
</header>
<main>
<h1><?= e($title) ?></h1>
